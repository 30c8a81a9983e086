//! Would applying the current plan do anything that the reviewers of the approved plans did not
//! see? Pure: no I/O, no async. `docs/comparison.md` states the rules.
//!
//! | Question | Module |
//! |---|---|
//! | Which approved effect goes with which current one? | `matching` |
//! | Are two effects the same? | `effect`, `update`, `identity`, `providers` |
//! | Are two values the same? | `walk`, `equivalence`, `absence` |
//! | Do two expressions have the same source? | `forms`, `places` with code; `sources`, `locals` in JSON alone |
//! | Are two plans for the same state? | `saved` |
//! | Has a missing effect happened? | `proof`, `dependencies`, `undone` |

mod absence;
mod blind_spots;
mod cause;
mod context;
mod dependencies;
mod effect;
mod equivalence;
mod findings;
mod forms;
mod identity;
mod locals;
mod matching;
mod names;
mod phantom;
mod places;
mod proof;
mod providers;
mod saved;
mod sources;
mod suggest;
mod undone;
mod unmatched;
mod update;
mod walk;

use std::borrow::Cow;

pub use blind_spots::{blind_spots, depends_on_code};
pub use findings::{BlindSpot, Difference, DifferenceKind, Shown, Tolerated, VisibleEdit, visible};
use serde::{Deserialize, Serialize};
pub use suggest::suggest_rule;
pub use undone::{Undone, undone};

use crate::plan::{Concealer, Plan, Reading, SecretIndex, State};
use crate::rules::Rules;
use crate::value::DigestKey;

/// The first five come from the comparison. Only the service gives the rest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Errored,
    NoChanges,
    Match,
    Remainder,
    Mismatch,
    NoPlan,
    NotApproved,
    Superseded,
    UnreviewedCode,
    HistoryUnknown,
}

impl Verdict {
    pub fn allows(self) -> bool {
        matches!(self, Self::NoChanges | Self::Match | Self::Remainder)
    }

    /// Whether people may approve a check that was denied in this way.
    pub fn is_approvable(self) -> bool {
        !self.allows() && !matches!(self, Self::Errored | Self::Superseded)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// Each effect must be in the current plan, or be proven done.
    Pending,
    /// Allowed at an earlier commit, so its effects may be missing without proof.
    Allowed,
    /// Authorizes nothing, but other plans' copies of its effects may be missing.
    Spent,
}

#[derive(Clone, Copy)]
pub struct Approved<'a> {
    pub plan: &'a Plan,
    pub standing: Standing,
    /// The pull request's commit, then the commits that it may have become.
    pub commits: &'a [String],
}

impl<'a> Approved<'a> {
    pub fn pending(plan: &'a Plan) -> Self {
        Self { plan, standing: Standing::Pending, commits: &[] }
    }
}

#[derive(Clone, Copy)]
pub struct Current<'a> {
    pub plan: &'a Plan,
    state: Option<&'a State>,
}

impl<'a> From<&'a Reading> for Current<'a> {
    fn from(reading: &'a Reading) -> Self {
        Self { plan: &reading.plan, state: Some(&reading.state) }
    }
}

/// A stored plan has no state, so it can't prove that a missing effect has happened.
impl<'a> From<&'a Plan> for Current<'a> {
    fn from(plan: &'a Plan) -> Self {
        Self { plan, state: None }
    }
}

#[derive(Debug)]
pub struct Comparison {
    pub verdict: Verdict,
    pub differences: Vec<Difference>,
    pub tolerated: Vec<Tolerated>,
    pub blind_spots: Vec<BlindSpot>,
    /// It has a blind spot, or a value that only its code shows. A plan job could lie about the code.
    pub depends_on_code: bool,
    /// Why the plans' code was not compared, where that matters.
    pub json_alone: Option<String>,
    /// The current plan has an update that seems to change nothing, and so needs no approval.
    pub has_phantom: bool,
    /// For each approved plan, in order.
    pub usage: Vec<Usage>,
}

impl Comparison {
    fn without_findings(verdict: Verdict, usage: Vec<Usage>) -> Self {
        Self {
            verdict,
            differences: vec![],
            tolerated: vec![],
            blind_spots: vec![],
            depends_on_code: false,
            json_alone: None,
            has_phantom: false,
            usage,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Some effect of the plan is in the current one, and is no phantom there.
    pub appears: bool,
    /// Some effect of the plan is missing, and nothing shows that it has happened.
    pub outstanding: bool,
}

/// Compares the current plan with the union of the approved ones, which are listed oldest first.
pub fn compare(baseline: &[Approved], current: Current, rules: &Rules, key: &DigestKey) -> Comparison {
    if current.plan.errored {
        let usage = vec![Usage { appears: false, outstanding: true }; baseline.len()];
        return Comparison::without_findings(Verdict::Errored, usage);
    }
    // What is secret in one plan is secret in all, so nothing below can print a secret.
    let secrets = SecretIndex::union(baseline.iter().map(|it| &it.plan.secrets).chain([&current.plan.secrets]));
    let concealer = Concealer::new(key, &secrets);
    let plans: Vec<_> = baseline.iter().map(|approved| concealed(approved.plan, &secrets, key)).collect();
    let baseline: Vec<_> = baseline.iter().zip(&plans).map(|(approved, plan)| Approved { plan, ..*approved }).collect();
    let plan = concealed(current.plan, &secrets, key);
    matching::run(&context::Shared::new(rules, key, &concealer), &baseline, Current { plan: &plan, ..current })
}

fn concealed<'a>(plan: &'a Plan, secrets: &SecretIndex, key: &DigestKey) -> Cow<'a, Plan> {
    let unknown_to_plan = secrets.without(&plan.secrets);
    if unknown_to_plan.is_empty() {
        return Cow::Borrowed(plan);
    }
    let mut plan = Plan { secrets: SecretIndex::union([&plan.secrets, &unknown_to_plan]), ..plan.clone() };
    Concealer::new(key, &unknown_to_plan).plan(&mut plan);
    Cow::Owned(plan)
}

/// The current plan as it may be stored: with the secrets of the approved plans concealed too.
pub fn for_storage<'a>(baseline: &[Approved], current: &'a Plan, key: &DigestKey) -> Cow<'a, Plan> {
    let secrets = SecretIndex::union(baseline.iter().map(|approved| &approved.plan.secrets));
    concealed(current, &secrets, key)
}
