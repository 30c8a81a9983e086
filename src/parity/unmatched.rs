//! The differences for an effect that only one plan has.

use super::cause::drift;
use super::context::{Context, Side};
use super::findings::{Difference, DifferenceKind, Shown, VisibleEdit};
use super::names::{shown_address, visible_path};
use super::update::is_computed;
use super::walk::Walk;
use crate::plan::Action;
use crate::value::Step;

/// One for each edit, or one for the action. `kind` is `Added` or `Missing`.
pub fn unmatched(context: &Context, side: Side, kind: DifferenceKind) -> Vec<Difference> {
    let effect = side.effect;
    let address = shown_address(&effect.address);
    let difference = |path: &[Step], shown: Shown| {
        let nothing = Shown::Nothing("(no change)");
        let difference = match kind {
            DifferenceKind::Missing => Difference::new(&address, kind, shown, nothing),
            _ => Difference { cause: drift(side, path), ..Difference::new(&address, kind, nothing, shown) },
        };
        Difference {
            type_name: effect.type_name.clone(),
            instance: effect.address.clone(),
            path: visible_path(path, &effect.marks),
            ..difference
        }
    };

    let mut edits = match effect.action {
        Action::Update => Walk::new(context, side, side).real_edits(),
        _ => Vec::new(),
    };
    edits.retain(|edit| !is_computed(side, edit));

    let mut differences = Vec::new();
    if edits.is_empty() || effect.previous_address.is_some() || effect.importing.is_some() {
        differences.push(difference(&[], Shown::Note(effect.describe())));
    }
    for edit in edits {
        let VisibleEdit { from, to, .. } = VisibleEdit::new(&edit, &effect.marks);
        differences.push(difference(&edit.path, Shown::Edit { from, to }));
    }
    differences
}
