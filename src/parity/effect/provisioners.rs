//! Whether two effects run the same provisioners.

use foldhash::HashMap;

use super::EffectPair;
use crate::parity::findings::{DifferenceKind, Shown};
use crate::parity::names::shown_path;
use crate::parity::sources::{CODE_CHANGED, describe};
use crate::plan::{Action, Setting, Source};
use crate::value::{Path, Step, Text};

impl EffectPair<'_, '_> {
    pub(super) fn provisioners(&mut self) {
        let action = &self.walk.current.effect.action;
        if !action.creates() && *action != Action::Delete {
            return;
        }
        let approved = &self.walk.approved.config().provisioners;
        let current = &self.walk.current.config().provisioners;
        for index in 0..approved.len().max(current.len()) {
            let path = vec![Step::Key("provisioners".into()), Step::Index(index)];
            match (approved.get(index), current.get(index)) {
                (Some((approved_type, approved)), Some((current_type, current))) if approved_type == current_type => {
                    self.provisioner_settings(&path, approved, current);
                }
                (approved, current) => {
                    self.note(DifferenceKind::Provisioner, &shown_path(&path), type_of(approved), type_of(current));
                }
            }
        }
    }

    fn provisioner_settings(&mut self, at: &Path, approved: &Setting, current: &Setting) {
        let approved = expressions(approved, at);
        let current = expressions(current, at);
        let mut only_current: HashMap<_, _> = current.iter().map(|(path, source)| (path, *source)).collect();
        for (path, source) in &approved {
            self.provisioner_setting(path, Some(source), only_current.remove(path));
        }
        for (path, source) in current.iter().filter(|(path, _)| only_current.contains_key(path)) {
            self.provisioner_setting(path, None, Some(source));
        }
    }

    fn provisioner_setting(&mut self, path: &Path, approved: Option<&Source>, current: Option<&Source>) {
        let sameness = match (approved, current) {
            (Some(approved), Some(current)) => self.walk.context.same_spelled_source(approved, current),
            _ => Err(CODE_CHANGED.to_owned()),
        };
        let Err(cause) = sameness else { return };
        if !self.tolerate_if_ignored(path) {
            self.push(DifferenceKind::Provisioner, shown_path(path), shown(approved), shown(current), Some(cause));
        }
    }
}

fn type_of(provisioner: Option<&(Text, Setting)>) -> &str {
    provisioner.map_or("(none)", |(type_name, _)| type_name)
}

fn expressions<'c>(settings: &'c Setting, at: &Path) -> Vec<(Path, &'c Source)> {
    settings.all_expressions().into_iter().map(|(path, source)| ([&at[..], &path].concat(), source)).collect()
}

fn shown(source: Option<&Source>) -> Shown {
    match source {
        Some(source) => Shown::Note(format!("(not shown, from {})", describe([source]))),
        None => Shown::Nothing("(not set)"),
    }
}
