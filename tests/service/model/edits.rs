//! Random histories that also update and delete, with concurrent checks. These have bounds, not an exact oracle: an honest
//! job is never denied, and an effect that nobody approved is never allowed.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use crate::support::github::Style;
use crate::support::plans::{Resources, plan_between};
use crate::support::world::World;

/// A resource, and its input before and after.
type Effect = (String, Option<String>, Option<String>);

fn effects(state: &Resources, code: &Resources) -> BTreeSet<Effect> {
    let differing = state.keys().chain(code.keys()).filter(|name| state.get(*name) != code.get(*name));
    differing.map(|name| (name.clone(), state.get(name).cloned(), code.get(name).cloned())).collect()
}

struct Proposal {
    pull: i64,
    resource: String,
    /// The effects of its current plan, if a writer has approved that plan.
    approved: Option<BTreeSet<Effect>>,
}

struct Model {
    world: World,
    random: fastrand::Rng,
    honest: bool,
    state: Resources,
    /// The commits of `main`, and how many of them have been applied.
    commits: Vec<String>,
    applied: usize,
    open: Vec<Proposal>,
    /// Everything that was approved and merged.
    approved: BTreeSet<Effect>,
    log: Vec<String>,
    allowed_effects: usize,
}

impl Model {
    /// Each file is a resource, and its text the input.
    fn code(&self, commit: &str) -> Resources {
        self.world.hub().tree(commit)
    }

    fn tip(&self) -> Resources {
        self.code(self.commits.last().unwrap())
    }

    async fn propose(&mut self) {
        // Edits of one resource that overlap in time are denied by design, so honest people avoid them.
        let (resource, tip) = (format!("r{}", self.random.u8(..6)), self.tip());
        let settled = self.commits[self.applied.saturating_sub(1)..]
            .iter()
            .all(|it| self.code(it).get(&resource) == self.state.get(&resource));
        if self.open.iter().any(|it| it.resource == resource) || self.honest && !settled {
            return;
        }
        let input = if tip.contains_key(&resource) && self.random.u8(..4) == 0 {
            String::new()
        } else {
            self.random.u8(..3).to_string()
        };
        let pull = self.world.hub().open("author", &[(&resource, &input)]);
        self.log.push(format!("open {pull}: {resource}={input}"));
        self.open.push(Proposal { pull, resource, approved: None });
        self.plan_and_review(self.open.len() - 1).await;
    }

    async fn plan_and_review(&mut self, index: usize) {
        let pull = self.open[index].pull;
        let test_merge = self.world.hub().test_merge(pull);
        let code = self.code(&test_merge);
        self.world.upload(pull, plan_between(&self.state, &code)).await;
        let reviewer = if self.honest {
            "reviewer"
        } else {
            self.random.choice(["reviewer", "reviewer", "reader", "author"]).unwrap()
        };
        self.world.hub().approve(pull, reviewer);
        let (planned, proposal) = (effects(&self.state, &code), &mut self.open[index]);
        self.log.push(format!("plan {pull}, approved by {reviewer}: {planned:?}"));
        if reviewer == "reviewer" {
            proposal.approved.get_or_insert_default().extend(planned);
        }
    }

    async fn merge(&mut self, index: usize) {
        let proposal = self.open.remove(index);
        let style = self.random.choice([Style::Merge, Style::Squash, Style::Rebase]).unwrap();
        self.commits.push(self.world.hub().merge(proposal.pull, style));
        self.log.push(format!("merge {} as commit {}", proposal.pull, self.commits.len() - 1));
        self.approved.extend(proposal.approved.unwrap_or_default());
        if self.random.bool() { self.world.settle().await } else { drop(self.world.take_webhooks()) }
    }

    /// Several jobs check at once. The state's lock lets only one of them apply.
    async fn run_jobs(&mut self) {
        let newest = self.random.usize(self.applied.saturating_sub(1)..self.commits.len());
        let mut jobs: Vec<_> =
            [self.random.usize(..=newest), newest, newest].map(|at| (at, self.code(&self.commits[at]))).into();
        if !self.honest {
            jobs[1].1.insert(format!("r{}", self.random.u8(..8)), self.random.u8(..4).to_string());
        }
        let answers = join_all(
            jobs.iter().map(|(at, code)| self.world.check(&self.commits[*at], plan_between(&self.state, code))),
        )
        .await;
        for ((at, code), answer) in jobs.iter().zip(&answers) {
            let held = effects(&self.state, code);
            self.log.push(format!("check {at}: {} {held:?}", answer.json["verdict"]));
            let account = || format!("{}\n{}", self.log.join("\n"), answer.text);
            assert!(matches!(answer.status, 200 | 409), "{}", account());
            assert!(
                answer.status == 409 || held.is_subset(&self.approved),
                "an unapproved effect was allowed:\n{}",
                account()
            );
            assert!(answer.status == 200 || !self.honest || *at < newest, "an honest job was denied:\n{}", account());
            self.allowed_effects += if answer.status == 200 { held.len() } else { 0 };
        }
        if answers[2].status == 200 {
            (self.state, self.applied) = (jobs.remove(2).1, newest + 1);
            if self.random.bool() {
                self.world.server.outcome(&answers[2], "applied").await.is(200);
                self.log.push("outcome".into());
            }
        }
    }
}

async fn explore(honest: bool) {
    let mut allowed_effects = 0;
    for seed in 0..std::env::var("SEEDS").map_or(5, |count| count.parse().unwrap()) {
        let world = World::new().await;
        let (commits, log) = (vec![world.hub().tip("main")], vec![format!("seed {seed}")]);
        let (random, (state, open, approved)) = (fastrand::Rng::with_seed(seed), Default::default());
        let mut model =
            Model { world, random, honest, state, commits, applied: 0, open, approved, log, allowed_effects: 0 };
        for _ in 0..50 {
            match (model.random.u8(..10), model.random.choice(0..model.open.len())) {
                (0..3, Some(index)) => model.merge(index).await,
                (3, Some(index)) => model.plan_and_review(index).await,
                (4..6, _) if model.commits.len() > 1 => model.run_jobs().await,
                _ => model.propose().await,
            }
        }
        allowed_effects += model.allowed_effects;
    }
    assert!(allowed_effects > 10, "the histories hardly applied anything");
}

#[tokio::test]
async fn an_honest_history_is_never_denied() {
    explore(true).await;
}

#[tokio::test]
async fn no_allowed_check_holds_an_effect_that_nobody_approved() {
    explore(false).await;
}
