//! A plan's page: its changes by module, destroys first, a page at a time.

use askama::Template;
use axum::extract::State;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::session::Viewer;
use super::{Frame, Page, line_class, short, show, when};
use crate::api::Scope;
use crate::error::Code;
use crate::gate::compute;
use crate::http::Shared;
use crate::http::extract::{Path, Query};
use crate::ids::{CheckId, PlanId};
use crate::plan::{Action, Effect, Plan, without_tokens};
use crate::report::changes::{Change, Summary, by_risk};
use crate::report::values::printable;
use crate::store::checks::CheckRow;
use crate::store::plans::PlanRow;

const PAGE_SIZE: usize = 200;
const ACTIONS: [&str; 4] = ["destroy", "replace", "update", "create"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// Part of an address.
    q: String,
    action: String,
    page: u32,
}

impl View {
    fn shows(&self, effect: &Effect, wanted: &str) -> bool {
        let action = match self.action.as_str() {
            "destroy" => effect.destroys_resource(),
            "replace" => effect.action.replaces(),
            "update" => effect.action == Action::Update,
            "create" => effect.action == Action::Create,
            _ => true,
        };
        action && (wanted.is_empty() || without_tokens(&effect.address).to_lowercase().contains(wanted))
    }

    fn link(&self, page: u32) -> String {
        format!("?{}", serde_urlencoded::to_string(Self { page, ..self.clone() }).unwrap_or_default())
    }
}

struct Group {
    module: String,
    destroying: bool,
    changes: Vec<Change>,
}

#[derive(Template)]
#[template(path = "plan.html")]
struct PlanPage {
    frame: Frame,
    /// An upload, or else the denied check that the plan belongs to.
    upload: Option<PlanRow>,
    check: Option<CheckRow>,
    /// `None` once retention has removed the contents.
    summary: Option<Summary>,
    view: View,
    matching: usize,
    groups: Vec<Group>,
}

/// How many effects the view matches, and this page of them.
fn groups(plan: &Plan, view: &View) -> (usize, Vec<Group>) {
    let wanted = view.q.trim().to_lowercase();
    let key = |effect: &Effect| (effect.destroys_resource(), &plan.config(effect).module);
    let mut effects: Vec<_> = by_risk(plan).into_iter().filter(|effect| view.shows(effect, &wanted)).collect();
    // Groups stand in the order of their riskiest changes, so no destroy is on a later page than a create.
    let mut order = HashMap::default();
    effects.iter().enumerate().for_each(|(at, effect)| _ = order.entry(key(effect)).or_insert(at));
    effects.sort_by_cached_key(|effect| order[&key(effect)]);
    let page: Vec<_> = effects.iter().skip(view.page as usize * PAGE_SIZE).take(PAGE_SIZE).collect();
    let group = |effects: &[&&Effect]| {
        let (destroying, module) = key(effects[0]);
        let changes = effects.iter().map(|effect| Change::new(plan, effect)).collect();
        Group { module: printable(&without_tokens(module)).into_owned(), destroying, changes }
    };
    (effects.len(), page.chunk_by(|a, b| key(a) == key(b)).map(group).collect())
}

pub async fn page(
    State(service): State<Shared>,
    viewer: Viewer,
    Path(id): Path<PlanId>,
    Query(view): Query<View>,
) -> Page {
    let gate = &service.gate;
    let (upload, check) = match gate.access.plan(&viewer.caller, id).await {
        Err(error) if error.code == Code::NotFound => {
            (None, Some(gate.access.check(&viewer.caller, Scope::Read, CheckId(id.0)).await.or(Err(error))?.row))
        }
        found => (Some(found?.row), None),
    };
    let plan = gate.contents.plan(id).await?;
    compute(plan.as_ref().is_some_and(|plan| plan.is_large()), || {
        let (matching, groups) = plan.as_ref().map(|plan| groups(plan, &view)).unwrap_or_default();
        show(&PlanPage {
            frame: viewer.frame(),
            upload,
            check,
            summary: plan.as_deref().map(Summary::of),
            view,
            matching,
            groups,
        })
    })
}
