//! When two unequal values count as the same.

use super::context::Side;
use super::findings::Tolerance;
use super::walk::{Mode, Walk};
use crate::plan::{Action, Purpose, Shape, Source, is_token};
use crate::rules::{Equivalence, Rule};
use crate::value::document::Format;
use crate::value::{Path, Segment, Step, Value, segments};

impl<'s> Walk<'_, 's> {
    /// The equivalence that holds between two values at the walk's path, if any does.
    pub fn equivalence(&self, first: Option<&Value>, second: Option<&Value>, mode: Mode) -> Option<Tolerance<'s>> {
        if mode == Mode::Exact {
            return None;
        }
        if mode == Mode::Afters && self.same_file(&self.path) == Some(true) {
            return Some(Tolerance::SAME_FILE);
        }
        if let Some(rule) = self.rules().at(&self.path).find(|rule| self.rule_holds(rule, first, second, mode)) {
            return Some(rule.into());
        }
        if mode == Mode::Befores && self.is_computed_anew() {
            return Some(Tolerance::COMPUTED);
        }
        if mode == Mode::Proof && self.is_left_to_provider() {
            return Some(Tolerance::UNSET);
        }
        self.absence(first, second, mode)
    }

    fn rule_holds(&self, rule: &Rule, first: Option<&Value>, second: Option<&Value>, mode: Mode) -> bool {
        use Equivalence::*;
        match (rule.equivalence, mode) {
            // Between the two ends of an edit, these would hide an update that does something.
            (Ignore | Credential | MergeCommit | LocalPath, Mode::Edit(_)) => false,
            (Bookkeeping, Mode::Edit(_)) => !self.sides(mode).0.configures(&self.path),
            (Ignore | Credential | Bookkeeping, _) => true,
            (MergeCommit, _) => self.same_but_for_commit(first, second),
            (LocalPath, Mode::Afters) if self.same_file(&self.path) == Some(false) => false,
            (LocalPath, _) => is_text(first) && is_text(second) && self.same_hash(rule, mode),
            (Autoscaled, _) => self.untouched || mode == Mode::Befores && self.current.effect.action != Action::Update,
            (StateOnly, _) => mode == Mode::Befores && self.is_state_only(),
            (Json | IamPolicy | Yaml, _) => {
                rule.equivalence.format().is_some_and(|format| self.same_document(format, first, second))
            }
            // These are about identities and providers, not values.
            (Identity | DefaultTags | Target | Role | Caller, _) => false,
        }
    }

    fn same_document(&self, format: Format, first: Option<&Value>, second: Option<&Value>) -> bool {
        let digest = |value: Option<&Value>| match value? {
            Value::String(text) => Some(self.context.shared.key.value(&format.parse(text)?)),
            Value::Secret(secret) => secret.documents.iter().find(|(it, _)| *it == format).map(|(_, digest)| *digest),
            _ => None,
        };
        digest(first).is_some_and(|first| Some(first) == digest(second))
    }

    /// Whether the local paths here name files with the same content. `None` unless both plans have a digest.
    pub fn same_file(&self, path: &[Step]) -> Option<bool> {
        let content = |side: Side| {
            let file = side.code()?.argument(path, Purpose::LocalFile)?;
            let Shape::File { content, .. } = &side.plan.code()?.form(file.form).shape else { return None };
            *content
        };
        Some(content(self.approved)? == content(self.current)?)
    }

    /// Whether this is an attribute of a new object that the code leaves unset. Providers, and the services behind them,
    /// often store another value for it than they planned.
    fn is_left_to_provider(&self) -> bool {
        let effect = self.approved.effect;
        let is_attribute = effect.has_schema() && matches!(self.path[..], [_] | [.., Step::Index(_), Step::Key(_)]);
        if !is_attribute || !matches!(effect.action, Action::Create | Action::Read) {
            return false;
        }
        let origin = self.approved.origin(&self.path);
        let null = Some(self.context.shared.key.value(&Value::Null));
        // The JSON leaves out `dynamic` blocks, so it can't show that a list of blocks is unset.
        let may_be_blocks = effect.after.at(&self.path).is_some_and(Value::is_blocks);
        !origin.dynamic && !origin.inside && !may_be_blocks && origin.sources().all(|it: &Source| it.value() == null)
    }

    /// Whether both effects have the same hash beside a local path.
    fn same_hash(&self, rule: &Rule, mode: Mode) -> bool {
        let parent = &self.path[..self.path.len().saturating_sub(1)];
        rule.beside.iter().any(|name| {
            let path = [parent, &[Step::Key(name.into())]].concat();
            let [approved, current] = [self.approved.effect, self.current.effect]
                .map(|effect| if mode == Mode::Befores { effect.before.at(&path) } else { effect.after.at(&path) });
            // A hash that the configuration doesn't set describes the old upload, not the file.
            let (first, second) = self.sides(mode);
            let describes_file = mode == Mode::Befores || first.configures(&path) && second.configures(&path);
            describes_file && is_text(approved) && (approved == current || self.same_secret(approved, current))
        })
    }

    /// Whether the strings differ only in that the reviewed commit, perhaps abbreviated, became a merged one.
    fn same_but_for_commit(&self, approved: Option<&Value>, current: Option<&Value>) -> bool {
        let Some(approved) = approved.and_then(Value::as_str) else { return false };
        let Some(current) = current.and_then(Value::as_str) else { return false };
        let Some((reviewed, merged)) = self.context.commits.split_first() else { return false };
        let is_commit = |run: &[u8]| run.len() >= 7 && reviewed.as_bytes().starts_with(run);
        merged.iter().any(|merged| {
            let runs = approved.as_bytes().chunk_by(|x, y| x.is_ascii_hexdigit() == y.is_ascii_hexdigit());
            let swapped = runs.flat_map(|run| match merged.as_bytes().get(..run.len()) {
                Some(abbreviated) if is_commit(run) => abbreviated,
                _ => run,
            });
            swapped.eq(current.as_bytes())
        })
    }

    /// Whether the old value at this path is thrown away by a replacement, with nothing reading it.
    pub fn is_state_only(&self) -> bool {
        self.current.effect.action.replaces() && self.is_unknown_in_both() && !self.provisioner_reads()
    }

    /// Whether the provider fills this path in anew, so that its old value has no bearing on the apply.
    fn is_computed_anew(&self) -> bool {
        if !self.is_unknown_in_both() || self.origins(&self.path).is_configured() {
            return false;
        }
        // A provisioner of the old object may still read it.
        !(self.current.effect.action.replaces() && self.provisioner_reads())
    }

    fn is_unknown_in_both(&self) -> bool {
        [self.approved, self.current].iter().all(|side| side.effect.after.at(&self.path) == Some(&Value::Unknown))
    }

    /// Whether a provisioner reads this path, or something above or below it, through `self`.
    fn provisioner_reads(&self) -> bool {
        let mut reads = false;
        for (_, settings) in &self.current.config().provisioners {
            settings.expressions(&mut Path::new(), &mut |_, source| {
                reads |= source.others().any(|reference| overlaps_own_path(reference, &self.path));
            });
        }
        reads
    }
}

/// Whether `reference` is `self.…`, and one of it and `path` starts with the other. A secret key may be any key.
fn overlaps_own_path(reference: &str, path: &[Step]) -> bool {
    let mut parts = segments(reference);
    parts.next() == Some(Segment::Name("self"))
        && parts.zip(path).all(|(part, step)| matches!(step, Step::Key(key) if is_token(key)) || part.step() == *step)
}

fn is_text(value: Option<&Value>) -> bool {
    matches!(value, Some(value @ (Value::String(_) | Value::Secret(_))) if !value.is_empty())
}
