//! Updates that do nothing, and so may be in one plan and not in the other.

use super::context::{Context, Side, Which};
use super::update::is_computed;
use super::walk::{Mode, Walk};
use crate::plan::{Action, Kind, every_edit};

pub fn is_phantom(context: &Context, side: Side) -> bool {
    let effect = side.effect;
    let is_update = effect.action == Action::Update && matches!(effect.kind, Kind::Resource | Kind::Drift);
    let does_more = effect.previous_address.is_some() || effect.importing.is_some() || effect.unrecognised.is_some();
    if !is_update || does_more {
        return false;
    }
    if effect.before == effect.after {
        // With equal marks too, something that the JSON hides has changed.
        return effect.marks_change;
    }
    let mut walk = Walk::new(context, side, side);
    // Looked up once here, so that each trial shares them.
    walk.rules();
    let mut has_written_edit = false;
    let all_equivalent = every_edit(&effect.before, &effect.after, |edit| {
        if is_computed(side, &edit) {
            return true;
        }
        has_written_edit = true;
        walk.path = edit.path;
        walk.agree(edit.before, edit.after, Mode::Edit(Which::Approved))
    });
    // Computed edits alone have some cause that the JSON hides.
    all_equivalent && has_written_edit
}
