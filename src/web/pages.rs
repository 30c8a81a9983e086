//! The pages for repositories, pull requests and checks.

use askama::Template;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect};

use super::session::{Confirmed, Viewer};
use super::{Frame, Page, line_class, short, show, when};
use crate::api::Scope;
use crate::error::{Code, Error};
use crate::gate::PullOverview;
use crate::gate::access::{Caller, forbidden};
use crate::http::Shared;
use crate::http::extract::{Form, Path, PullPath, RepositoryPath};
use crate::ids::CheckId;
use crate::report::Report;
use crate::report::values::printable;
use crate::store::checks::CheckRow;
use crate::store::jobs;
use crate::store::lists::{self, DenialCauseRow, Filter};
use crate::store::plans::PlanRow;
use crate::store::repositories::RepositoryRow;

/// The most findings of each kind that a check's page lists.
const MAX_FINDINGS: usize = 500;

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage {
    frame: Frame,
    /// The one repository that the page is about, if any.
    only: Option<String>,
    repositories: Vec<RepositoryRow>,
    outstanding: lists::Rows<PlanRow>,
    plans: Vec<PlanRow>,
    checks: Vec<CheckRow>,
    causes: Vec<DenialCauseRow>,
    needs_app: bool,
    failing_jobs: i64,
}

async fn overview(service: &Shared, viewer: &Viewer, only: Option<String>) -> Page {
    let (gate, frame) = (&service.gate, viewer.frame());
    let repositories = gate.access.readable(&viewer.caller, only.as_deref()).await?;
    if only.is_some() && repositories.is_empty() {
        return Err(Error::not_found("repository").into());
    }
    let ids = repositories.iter().map(|repository| repository.id).collect();
    let filter =
        Filter { repositories: (!frame.is_admin || only.is_some()).then_some(ids), limit: 20, ..Filter::default() };
    let db = &mut *gate.store.db().await?;
    show(&HomePage {
        outstanding: lists::outstanding(db, &Filter { limit: 100, ..filter.clone() }).await?,
        plans: lists::plans(db, &filter).await?.items,
        checks: lists::checks(db, &filter).await?.items,
        causes: lists::denial_causes(db, &Filter { limit: 10, ..filter }).await?,
        needs_app: frame.is_admin && gate.apps.get().is_none(),
        failing_jobs: if frame.is_admin { jobs::counts(db).await?.failing } else { 0 },
        frame,
        only,
        repositories,
    })
}

pub async fn home(State(service): State<Shared>, viewer: Viewer) -> Page {
    overview(&service, &viewer, None).await
}

pub async fn repository(State(service): State<Shared>, viewer: Viewer, Path(path): Path<RepositoryPath>) -> Page {
    overview(&service, &viewer, Some(path.name())).await
}

#[derive(Template)]
#[template(path = "pull.html")]
struct PullPage {
    frame: Frame,
    overview: PullOverview,
    github_url: String,
}

pub async fn pull(
    State(service): State<Shared>,
    viewer: Viewer,
    Path(path): Path<RepositoryPath>,
    Path(pull): Path<PullPath>,
) -> Page {
    let overview = service.gate.overviews.with_timeline(&viewer.caller, &path.name(), pull.number.get()).await?;
    let github_url = service.gate.options.hosts.web_page(&format!("{}/pull/{}", overview.repository, overview.number));
    show(&PullPage { frame: viewer.frame(), overview, github_url })
}

#[derive(Template)]
#[template(path = "check.html")]
struct CheckPage {
    frame: Frame,
    check: CheckRow,
    report: Report,
}

pub async fn check(State(service): State<Shared>, viewer: Viewer, Path(id): Path<CheckId>) -> Page {
    let check = service.gate.access.check(&viewer.caller, Scope::Read, id).await?.row;
    show(&CheckPage { frame: viewer.frame(), check, report: service.gate.contents.report(id).await? })
}

pub async fn approve(
    State(service): State<Shared>,
    viewer: Viewer,
    Path(id): Path<CheckId>,
    Form(form): Form<Confirmed>,
) -> Page {
    viewer.verify(&form.csrf)?;
    let gate = &service.gate;
    let check = gate.access.check(&viewer.caller, Scope::Read, id).await?;
    if let Caller::Person(user) = &viewer.caller {
        let repository =
            gate.repositories.link(&check.repository)?.ok_or_else(|| forbidden("There is no GitHub App."))?;
        gate.approvals.approve_denial(&repository, &check.row, &user.person, &form.reason).await?;
    } else {
        viewer.caller.require_admin()?;
        if form.reason.trim().is_empty() {
            return Err(Code::InvalidRequest
                .because("An admin's approval needs a reason. Go back, and give one.")
                .into());
        }
        gate.approvals.approve_denial_as_admin(&check, &form.reason).await?;
    }
    Ok(Redirect::to(&format!("/checks/{id}")).into_response())
}
