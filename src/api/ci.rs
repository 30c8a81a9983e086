//! What plan and apply jobs send and get.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{CommitId, Label};
use crate::decision::Outcome;
use crate::ids::PlanId;
use crate::report::changes::Summary;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    pub id: PlanId,
    pub fingerprint: String,
    pub summary: Summary,
    /// It came after the merge, so it changes nothing.
    pub late: bool,
    pub url: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// The pull request's head.
    pub commit: CommitId,
    pub stacks: Vec<Label>,
}

#[derive(Serialize, ToSchema)]
pub struct Expected {
    pub stacks: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OutcomeReport {
    pub status: Outcome,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ApprovedValues {
    pub plan: PlanId,
    /// Those that the upload named in `export`.
    #[schema(value_type = Object)]
    pub variables: BTreeMap<String, Box<RawValue>>,
    /// Those that are known and hold no secret.
    #[schema(value_type = Object)]
    pub outputs: BTreeMap<String, Box<RawValue>>,
}
