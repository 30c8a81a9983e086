//! The values that were unknown at review, which are compared by their sources.

use foldhash::HashSet;

use super::EffectPair;
use crate::parity::context::Origins;
use crate::parity::findings::{DifferenceKind, Shown, Tolerance};
use crate::parity::names::visible_path;
use crate::parity::sources::describe;
use crate::plan::Origin;
use crate::value::{Path, Step, Value};

impl EffectPair<'_, '_> {
    /// A configured value that is unknown in both plans must have the same source.
    pub(super) fn still_unknown(&mut self) {
        let approved = &self.walk.approved.effect.after;
        let current = &self.walk.current.effect.after;
        // Paths that differ only in their indexes have one origin, so one of them stands for all.
        let mut compared = HashSet::default();
        approved.leaves(&mut Path::new(), &mut |path, leaf| {
            if *leaf != Value::Unknown || !current.at(path).is_some_and(Value::has_unknown) {
                return;
            }
            let origins = self.walk.origins(path);
            if !origins.is_configured() || self.tolerate_if_ignored(path) {
                return;
            }
            let keys: Path = path.iter().filter(|step| matches!(step, Step::Key(_))).cloned().collect();
            if compared.insert(keys) {
                self.compare_origins(path, &origins);
            }
        });
    }

    /// A value that was unknown at review may be known if it follows from effects that are done.
    /// Computed values, such as `tags_all`, may then follow from it in turn.
    pub(super) fn now_known(&mut self) {
        let mut computed = Vec::new();
        let mut any_follows = false;
        for value in std::mem::take(&mut self.walk.now_known) {
            let follows = match &self.walk.context.codes {
                Some(codes) => self.keeps_its_form(codes, &value.path),
                None => self.keeps_its_source(&value.path),
            };
            match follows {
                None => computed.push(value),
                Some(false) => self.walk.mismatches.push(value),
                Some(true) => {
                    any_follows = true;
                    self.walk.tolerated.push((value.path, Tolerance::NOW_KNOWN));
                }
            }
        }
        if any_follows {
            self.walk.tolerated.extend(computed.into_iter().map(|value| (value.path, Tolerance::NOW_KNOWN)));
        } else {
            self.walk.mismatches.extend(computed);
        }
    }

    /// Whether a value that was unknown at review follows from effects that are done. `None` if the provider computes it.
    fn keeps_its_source(&mut self, path: &Path) -> Option<bool> {
        let context = self.walk.context;
        let origins = Some(self.walk.origins(path)).filter(Origins::is_configured)?;
        let follow = || context.follows_from_done(&origins.approved) && context.follows_from_done(&origins.current);
        Some(context.memo.origins_done.get(&origins, follow) && self.compare_origins(path, &origins))
    }

    /// A value that comes from an ephemeral resource is null in the plan.
    pub(super) fn write_only(&mut self) {
        let mut paths = Vec::new();
        for side in [self.walk.approved, self.walk.current].iter().filter(|side| side.effect.after != Value::Null) {
            side.config().settings.expressions(&mut Path::new(), &mut |path, source| {
                paths.extend(source.is_ephemeral().then(|| path.clone()));
            });
        }
        for path in paths {
            if !self.tolerate_if_ignored(&path) {
                self.compare_origins(&path, &self.walk.origins(&path));
            }
        }
    }

    /// Returns whether they are the same.
    fn compare_origins(&mut self, path: &Path, origins: &Origins) -> bool {
        let context = self.walk.context;
        let Err(cause) = context.same_origin(origins, &self.walk.current.config().module) else { return true };
        let (approved, current) =
            context.memo.origin_descriptions.get(origins, || (shown(&origins.approved), shown(&origins.current)));
        let path = visible_path(path, &self.walk.current.effect.marks);
        self.push(DifferenceKind::Source, path, approved, current, Some(cause));
        false
    }
}

fn shown(origin: &Origin) -> Shown {
    Shown::Note(match origin.source_count() {
        0 if origin.dynamic => "(known after apply), from a dynamic block".to_owned(),
        0 => "(known after apply), computed by the provider".to_owned(),
        _ => format!("(known after apply), from {}", describe(origin.sources())),
    })
}
