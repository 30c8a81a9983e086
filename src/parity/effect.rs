//! Whether two effects on one address are the same.

use std::borrow::Cow;
use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::cause::{drift, likely_cause};
use super::context::{Context, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown, Tolerance, hidden, visible};
use super::names::{shown_address, shown_path, visible_path};
use super::sources::describe;
use super::update::is_computed;
use super::walk::{Mismatch, Mode, Slot, Walk};
use crate::plan::{Action, Effect, Kind, Origin, Setting, Source};
use crate::rules::Equivalence;
use crate::value::{Path, Step, Value};

const NOW_KNOWN: Tolerance = Tolerance("now_known", "It comes from an approved change that is proven done.");

/// The part of the approved effect that the current one is compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    /// The create of a replacement whose old object is gone.
    Create,
    /// The delete of a replacement's old object, which is deposed by now.
    Delete,
}

impl Part {
    pub fn of(approved: &Effect, current: &Effect) -> Self {
        match current.action {
            Action::Create if approved.action.replaces() && current.kind == Kind::Resource => Self::Create,
            Action::Delete if approved.variant != current.variant => Self::Delete,
            _ => Self::Whole,
        }
    }
}

pub fn compare(context: &Context, approved: &Effect, current: &Effect) -> Findings {
    let (a, c) = (marked_alike(context, approved, current, true), marked_alike(context, current, approved, false));
    let sides = [Side { plan: context.approved, effect: &a }, Side { plan: context.current, effect: &c }];
    let mut pair = EffectPair {
        walk: Walk::new(context, sides[0], sides[1]),
        findings: Findings::default(),
        address: OnceCell::new(),
    };
    let part = Part::of(approved, current);
    if part == Part::Whole && a.action != c.action {
        pair.note(DifferenceKind::Action, "", a.action.name(), c.action.name());
        return pair.findings;
    }
    pair.headers(part);
    pair.values(part);
    if !context.same_configuration(approved, current) {
        pair.unknown_sources();
        pair.provisioners();
    }
    pair.now_known();
    pair.finish()
}

/// A mark of either plan counts for both.
pub fn marked_alike<'e>(context: &Context, effect: &'e Effect, other: &Effect, approved: bool) -> Cow<'e, Effect> {
    let mut effect = Cow::Borrowed(effect);
    if effect.marks != other.marks {
        let plan = if approved { context.approved } else { context.current };
        let (marks, settings) = (effect.marks.union(&other.marks), &plan.config(&effect).settings);
        context.shared.concealer.marked(effect.to_mut(), marks, settings);
    }
    effect
}

struct EffectPair<'a, 's> {
    walk: Walk<'a, 's>,
    findings: Findings,
    address: OnceCell<String>,
}

impl<'a> EffectPair<'a, '_> {
    /// Shortened once, and not for each finding.
    fn address(&self) -> &str {
        self.address.get_or_init(|| shown_address(&self.walk.current.effect.address))
    }

    fn push(&mut self, kind: DifferenceKind, path: String, [approved, current]: [Shown; 2], cause: Option<String>) {
        let effect = self.walk.current.effect;
        let difference = Difference::new(self.address(), kind, approved, current);
        self.findings.differences.push(Difference { type_name: effect.type_name.clone(), path, cause, ..difference });
    }

    fn note(&mut self, kind: DifferenceKind, path: &str, approved: &str, current: &str) {
        self.push(kind, path.to_owned(), [approved, current].map(|it| Shown::Note(shown_address(it))), None);
    }

    fn headers(&mut self, part: Part) {
        let (approved, current) = (self.walk.approved, self.walk.current);
        let (a, c) = (approved.effect, current.effect);
        if a.provider != c.provider {
            self.note(DifferenceKind::Provider, "provider", &a.provider, &c.provider);
        }
        let unmoved = part != Part::Whole && c.previous_address.is_none();
        if a.previous_address != c.previous_address && !unmoved {
            let [a, c] = [a, c].map(|effect| effect.previous_address.as_deref().unwrap_or("(not moved)"));
            self.note(DifferenceKind::Action, "previous_address", a, c);
        }
        for (name, a, c) in
            [("importing", &a.importing, &c.importing), ("unrecognised", &a.unrecognised, &c.unrecognised)]
        {
            if a != c {
                self.push(DifferenceKind::Action, name.to_owned(), [a, c].map(|it| Shown::Value(it.clone())), None);
            }
        }
        // The masks of an output are true if it was or is sensitive, so only the configuration tells.
        if approved.config().sensitive && !current.config().sensitive && c.action != Action::Delete {
            self.note(DifferenceKind::Configuration, "sensitive", "true", "false: the apply prints the value");
        }
    }

    fn values(&mut self, part: Part) {
        let walk = &mut self.walk;
        let (a, c) = (walk.approved.effect, walk.current.effect);
        let (befores, afters) = ((Some(&a.before), Some(&c.before)), (Some(&a.after), Some(&c.after)));
        if part != Part::Create {
            walk.identities();
        }
        match &c.action {
            Action::Keep => {}
            Action::Update => walk.updates(),
            Action::Create | Action::Read => walk.compare(afters.0, afters.1, Mode::Afters),
            Action::Delete | Action::Forget => walk.compare(befores.0, befores.1, Mode::Befores),
            Action::Other(_) if c.kind == Kind::Invocation => walk.compare(afters.0, afters.1, Mode::Afters),
            Action::Other(_) => {
                walk.compare(afters.0, afters.1, Mode::Exact);
                walk.compare(befores.0, befores.1, Mode::Exact);
            }
            _ => {
                walk.compare(afters.0, afters.1, Mode::Afters);
                walk.compare(befores.0, befores.1, Mode::Befores);
            }
        }
    }

    fn ignored(&mut self, path: &Path) -> bool {
        let rule = self.walk.rules().find(path, Equivalence::Ignore);
        rule.inspect(|rule| self.walk.tolerated.push((path.clone(), (*rule).into()))).is_some()
    }

    /// A configured value that is unknown in both plans must have the same source.
    fn unknown_sources(&mut self) {
        let (approved, current) = (self.walk.approved, self.walk.current);
        let mut shapes = HashSet::default();
        approved.effect.after.leaves(&mut Path::new(), &mut |path, leaf| {
            let shape = || path.iter().filter(|step| matches!(step, Step::Key(_))).cloned().collect::<Path>();
            if *leaf != Value::Unknown || !current.effect.after.at(path).is_some_and(Value::has_unknown) {
                return;
            }
            let origins = [approved.origin(path), current.origin(path)];
            if origins.iter().any(Origin::is_configured) && !self.ignored(path) && shapes.insert(shape()) {
                self.same_origins(path, &origins);
            }
        });
    }

    fn same_origins(&mut self, path: &Path, origins: &[Origin; 2]) -> bool {
        let (context, current) = (self.walk.context, self.walk.current);
        let Err(cause) = context.same_origin(origins, &current.config().module) else { return true };
        let description = |origin: &Origin| match origin.source_count() {
            0 if origin.dynamic => "(known after apply), from a dynamic block".to_owned(),
            0 => "(known after apply), computed by the provider".to_owned(),
            _ => format!("(known after apply), from {}", describe(origin.sources())),
        };
        let shown =
            context.memo.origin_descriptions.get(origins, || origins.each_ref().map(description)).map(Shown::Note);
        self.push(DifferenceKind::Source, visible_path(path, &current.effect.marks), shown, Some(cause));
        false
    }

    fn provisioners(&mut self) {
        let (context, action) = (self.walk.context, &self.walk.current.effect.action);
        let (approved, current) = (&self.walk.approved.config().provisioners, &self.walk.current.config().provisioners);
        if !action.creates() && *action != Action::Delete {
            return;
        }
        for index in 0..approved.len().max(current.len()) {
            let at = vec![Step::Key("provisioners".into()), Step::Index(index)];
            let (a, c) = match (approved.get(index), current.get(index)) {
                (Some(a), Some(c)) if a.0 == c.0 => (expressions(&a.1, &at), expressions(&c.1, &at)),
                (a, c) => {
                    let [a, c] = [a, c].map(|it| it.map_or("(none)", |(type_name, _)| type_name));
                    self.note(DifferenceKind::Provisioner, &shown_path(&at), a, c);
                    continue;
                }
            };
            let by_path =
                [&a, &c].map(|all| all.iter().map(|(path, source)| (path, *source)).collect::<HashMap<_, _>>());
            for (path, _) in a.iter().chain(&c) {
                let sources = by_path.each_ref().map(|all| all.get(path).copied());
                let sameness = match sources {
                    [Some(a), Some(c)] => context.same_spelled_source(a, c),
                    _ => Err("The code changed after the review.".to_owned()),
                };
                if let (Err(cause), false) = (&sameness, sameness.is_ok() || self.ignored(path)) {
                    let shown = sources.map(|source| match source {
                        Some(source) => Shown::Note(format!("(not shown, from {})", describe([source]))),
                        None => Shown::Nothing("(not set)"),
                    });
                    self.push(DifferenceKind::Provisioner, shown_path(path), shown, Some(cause.clone()));
                }
            }
        }
    }

    /// A value that was unknown at review may be known if it follows from effects that are done.
    /// Computed values, such as `tags_all`, may then follow from it in turn.
    fn now_known(&mut self) {
        let (context, approved, current) = (self.walk.context, self.walk.approved, self.walk.current);
        let all = std::mem::take(&mut self.walk.now_known);
        let (written, computed): (Vec<_>, _) =
            all.into_iter().partition(|it| approved.configures(&it.path) || current.configures(&it.path));
        let mut any_follows = false;
        for value in written {
            let origins = [approved.origin(&value.path), current.origin(&value.path)];
            let follow = || origins.iter().all(|origin| context.follows_from_done(origin));
            if !context.memo.origins_done.get(&origins, follow) {
                self.walk.mismatches.push(value);
            } else if self.same_origins(&value.path, &origins) {
                any_follows = true;
                self.walk.tolerated.push((value.path, NOW_KNOWN));
            }
        }
        if any_follows {
            self.walk.tolerated.extend(computed.into_iter().map(|value| (value.path, NOW_KNOWN)));
        } else {
            self.walk.mismatches.extend(computed);
        }
    }

    fn finish(mut self) -> Findings {
        let effect = self.walk.current.effect;
        for mismatch in std::mem::take(&mut self.walk.mismatches) {
            let cause = likely_cause(&self.walk, &mismatch);
            self.push(mismatch.kind, visible_path(&mismatch.path, &effect.marks), self.shown(&mismatch), cause);
        }
        for (path, tolerance) in &self.walk.tolerated {
            let address = self.address.get_or_init(|| shown_address(&effect.address));
            self.findings.tolerate(address, visible_path(path, &effect.marks), *tolerance);
        }
        self.findings
    }

    /// Both ends of an edit, or else the two values. A value that replaces a secret is one too.
    fn shown(&self, Mismatch { path, kind, values }: &Mismatch<'a>) -> [Shown; 2] {
        let effects = [self.walk.approved.effect, self.walk.current.effect];
        let edit =
            effects[1].action == Action::Update && matches!(kind, DifferenceKind::Value | DifferenceKind::Before);
        let ends = effects.map(|effect| [effect.before.at(path), effect.after.at(path)]);
        let secret = values.iter().flatten().any(|value| matches!(value, Value::Secret(_)));
        let show = |slot: Slot| match slot {
            Some(value) if secret && !value.is_empty() && *value != Value::Unknown => Some(hidden()),
            _ => visible(path, slot, &effects[1].marks).1,
        };
        if edit {
            ends.map(|[from, to]| Shown::Edit { from: show(from), to: show(to) })
        } else {
            values.map(|value| Shown::Value(show(value)))
        }
    }
}

fn expressions<'c>(settings: &'c Setting, at: &Path) -> Vec<(Path, &'c Source)> {
    let mut found = Vec::new();
    settings.expressions(&mut at.clone(), &mut |path, source| found.push((path.clone(), source)));
    found
}

/// The differences for an effect that only one plan has: one for each edit, or one for the action.
pub fn unmatched(context: &Context, side: Side, kind: DifferenceKind) -> Vec<Difference> {
    let effect = side.effect;
    let mut walk = Walk::new(context, side, side);
    let address = shown_address(&effect.address);
    let difference = |path: String, shown: Shown, cause: Option<String>| {
        let nothing = Shown::Nothing("(no change)");
        let (approved, current) = if kind == DifferenceKind::Missing { (shown, nothing) } else { (nothing, shown) };
        Difference {
            type_name: effect.type_name.clone(),
            path,
            cause,
            ..Difference::new(&address, kind, approved, current)
        }
    };
    let mut edits = if effect.action == Action::Update { walk.real_edits() } else { Vec::new() };
    edits.retain(|edit| !is_computed(side, edit));
    let drifted = |path: &[Step]| drift(side, path).filter(|_| kind == DifferenceKind::Added);
    let mut found: Vec<_> = (edits.into_iter())
        .map(|edit| {
            let ((path, from), (_, to)) =
                (visible(&edit.path, edit.before, &effect.marks), visible(&edit.path, edit.after, &effect.marks));
            difference(path, Shown::Edit { from, to }, drifted(&edit.path))
        })
        .collect();
    if found.is_empty() || effect.previous_address.is_some() || effect.importing.is_some() {
        found.insert(0, difference(String::new(), Shown::Note(effect.describe()), drifted(&[])));
    }
    found
}
