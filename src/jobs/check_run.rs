//! Keeps one check run on a commit, for all the pull requests whose head or queue commit it is.

use serde_json::{Value, json};

use super::comment::{self, digest};
use super::pull::write_not_found;
use crate::decision::PullState;
use crate::error::Result;
use crate::gate::{Gate, Linked, PullOverview};
use crate::github::CHECK_NAME;
use crate::ids::Sha;
use crate::store::check_runs::{self, CheckRunRow};
use crate::store::pulls::{self, PullKey};
use crate::store::queue;

pub async fn write(gate: &Gate, repository: &Linked, commit: &Sha) -> Result<()> {
    let Some((state, overview)) = PullState::worst(states(gate, repository, commit).await?) else { return Ok(()) };
    let key = PullKey { repository: repository.id, number: overview.number };
    // Always completed: GitHub doesn't reopen a run.
    let run = json!({
        "name": CHECK_NAME,
        "external_id": key.number.to_string(),
        "details_url": comment::page_url(gate, &overview),
        "status": "completed",
        "conclusion": state.conclusion().to_string(),
        "output": { "title": comment::title(state, &overview), "summary": comment::render(gate, key, &overview).await? },
    });
    let digest = digest(&run.to_string());
    let known = check_runs::get(&mut *gate.store.db().await?, repository.id, commit).await?;
    let known = match (known, gate.apps.get()) {
        (Some(known), _) if known.digest == digest => return Ok(()),
        (Some(known), _) => Some(known.run_id),
        (None, Some(app)) => repository.remote.find_check_run(app.credentials.id, commit).await?,
        (None, None) => None,
    };
    let run_id = edit_or_add(repository, commit, known, &run).await?;
    Ok(check_runs::save(&mut *gate.store.db().await?, repository.id, commit, &CheckRunRow { run_id, digest }).await?)
}

/// Empty if the commit needs no check run yet.
async fn states(gate: &Gate, repository: &Linked, commit: &Sha) -> Result<Vec<(PullState, PullOverview)>> {
    let mut states = Vec::new();
    let queued = queue::entries(&mut *gate.store.db().await?, repository.id).await?;
    for entry in queued.iter().filter(|entry| entry.commit == *commit) {
        let overview = gate.overviews.of_pull(repository, entry.pull).await?;
        states.push((overview.state(), overview));
    }

    let mut pulls =
        pulls::with_heads(&mut *gate.store.db().await?, repository.id, std::slice::from_ref(commit)).await?;
    if pulls.iter().any(|pull| pull.open) {
        pulls.retain(|pull| pull.open);
    }
    let mut unannounced = Vec::new();
    for pull in pulls {
        let overview = gate.overviews.of_pull(repository, pull.number).await?;
        match (overview.is_announced(), pull.open) {
            (true, _) => states.push((overview.state(), overview)),
            (false, true) => unannounced.push(overview),
            (false, false) => {}
        }
    }

    // A pull request that no job has spoken for has no check run. It must not pass on another's.
    let has_run = check_runs::get(&mut *gate.store.db().await?, repository.id, commit).await?.is_some();
    if !unannounced.is_empty() && (has_run || !states.is_empty()) {
        let deploy_branches = gate.repositories.deploy_branches(repository).await?;
        unannounced.retain(|it| it.pull.as_ref().is_some_and(|pull| deploy_branches.contains(&pull.base_branch)));
        states.extend(unannounced.into_iter().map(|overview| (PullState::AwaitingFirstPlan, overview)));
    }
    Ok(states)
}

/// GitHub doesn't promise that a completed run's conclusion can change. If it hasn't, a newer run takes its place.
async fn edit_or_add(repository: &Linked, commit: &Sha, known: Option<i64>, run: &Value) -> Result<i64> {
    if let Some(id) = known
        && let Some(edited) = repository.remote.edit_check_run(id, run).await?
        && edited.conclusion.as_deref() == run["conclusion"].as_str()
    {
        return Ok(id);
    }
    Ok(repository.remote.add_check_run(commit, run).await?.ok_or_else(write_not_found)?.id)
}
