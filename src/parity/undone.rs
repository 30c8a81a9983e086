//! Whether an approved effect was applied, and then undone outside Terraform.
//!
//! A plan's `resource_drift` holds each object as Terraform last wrote it. If that object proves an
//! approved effect done, and the plan would do the effect again, someone has undone it.

use foldhash::HashSet;

use super::concealed;
use super::context::{Context, Shared, Side, Which};
use super::effect::marked_alike;
use super::proof::{Planned, Prover};
use super::update::is_computed;
use super::walk::{Mode, Walk};
use crate::plan::{Action, Concealer, Effect, Plan, Reading, SecretIndex};
use crate::rules::Rules;
use crate::value::{DigestKey, Path, Step, Text, Value, lookup};

/// In order of certainty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Undone {
    No,
    /// The approved plan had the same drift, so state may have held its result before any apply.
    Possibly,
    Yes,
}

/// Whether the drift of the current plan shows that some effect of `approved` was made and then undone.
pub fn undone(approved: &Plan, current: &Reading, key: &DigestKey) -> Undone {
    if current.before_drift.objects.is_empty() {
        return Undone::No;
    }
    let secrets = SecretIndex::union([&approved.secrets, &current.plan.secrets]);
    let concealer = Concealer::new(key, &secrets);
    let shared = Shared::new(Rules::built_in(), key, &concealer);
    let approved = concealed(approved, &secrets, key);
    let plan = concealed(&current.plan, &secrets, key);
    let nothing_done = HashSet::default();
    let context = Context::new(&shared, &approved, &plan, &nothing_done);
    let last_written = Prover::new(&current.before_drift);

    let drifted = plan.drifted.iter().map(|(address, _)| address);
    let pairs = drifted.filter_map(|address| approved.resource(address).zip(plan.resource(address)));
    let answers = pairs.map(|(approved, current)| {
        let (approved, current) = marked_alike(&context, approved, current);
        of_effect(&context, &last_written, &approved, &current)
    });
    answers.max().unwrap_or(Undone::No)
}

fn of_effect(context: &Context, last_written: &Prover, approved: &Effect, current: &Effect) -> Undone {
    if last_written.evidence(context, approved, Planned::Nothing).is_none() {
        return Undone::No;
    }
    let drift_at_review = lookup(&context.approved.drifted, &approved.address);
    let edits = |action: &Action| *action == Action::Update || action.replaces();
    match (&approved.action, &current.action) {
        // The object that the approved plan made is gone.
        (Action::Create, Action::Create) if drift_at_review.is_some() => Undone::Possibly,
        (action, Action::Create) if action.creates() => Undone::Yes,
        // The object is there, and may have its old values again.
        (then, now) if edits(then) && edits(now) => {
            let Some(written) = last_written.values(context, approved) else { return Undone::No };
            let certainty = |path: Path| if is_among(&path, drift_at_review) { Undone::Possibly } else { Undone::Yes };
            reverted_paths(context, approved, current, &written).into_iter().map(certainty).max().unwrap_or(Undone::No)
        }
        _ => Undone::No,
    }
}

/// The paths of the approved edits that drifted back from their `written` values, and that `current` makes again.
fn reverted_paths(context: &Context, approved: &Effect, current: &Effect, written: &Value) -> Vec<Path> {
    let side = Side { plan: context.approved, effect: approved };
    let mut walk = Walk::new(context, side, Side { plan: context.current, effect: current });
    let mut reverted = Vec::new();
    for edit in walk.real_edits().into_iter().filter(|edit| !is_computed(side, edit)) {
        walk.path.clone_from(&edit.path);
        let refreshed = current.before.at(&edit.path);
        let has_drifted = !walk.agree(written.at(&edit.path), refreshed, Mode::Edit(Which::Approved));
        let has_old_value = walk.agree(edit.before, refreshed, Mode::Befores);
        let is_planned_again = walk.agree(edit.after, current.after.at(&edit.path), Mode::Proof);
        if has_drifted && has_old_value && is_planned_again {
            reverted.push(edit.path);
        }
    }
    reverted
}

/// Whether the path lies in one of these sorted attributes.
fn is_among(path: &[Step], attributes: Option<&Vec<Text>>) -> bool {
    match (path.first(), attributes) {
        (Some(Step::Key(name)), Some(attributes)) => attributes.binary_search(name).is_ok(),
        _ => false,
    }
}
