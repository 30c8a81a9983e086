//! Random histories of pull requests, direct pushes, policy changes, checks, approvals and undone applies. Each answer must
//! be exactly the oracle's. A failing GitHub may only delay it.

mod edits;
mod oracle;

use std::collections::BTreeMap;

use self::oracle::{Answer, BLIND, Check, Commit, Life, Names, Oracle, Plan};
use crate::support::github::{RandomFailures, Style};
use crate::support::plans::{Resources, plan_between, with_drift};
use crate::support::world::World;
use crate::support::{server, until};

const POLICY_FILE: &str = ".github/planparity.toml";
const WRITERS: [&str; 4] = ["ann", "bob", "cy", "dee"];
const STEPS: usize = 60;

struct OpenPull {
    number: i64,
    creates: Names,
    planned_on: usize,
    authors: Names,
    /// Whose reviews count for the plan, and how many count for the code.
    reviewers: Names,
    code_approvals: usize,
}

/// A denial as the service knows it.
struct ShownDenial {
    id: String,
    pull: Option<i64>,
}

struct History {
    world: World,
    random: fastrand::Rng,
    oracle: Oracle,
    commits: Vec<String>,
    open: Vec<OpenPull>,
    /// In the order of the oracle's.
    denials: Vec<ShownDenial>,
    existing: Names,
    /// Applied though no commit has them, as with a changed variable. Later plans keep them.
    extras: Names,
    drifted: Names,
    last_created: Names,
    log: Vec<String>,
    /// How often each verdict and each authority came up.
    seen: BTreeMap<String, usize>,
}

fn resources(names: &Names) -> Resources {
    names.iter().map(|name| (name.clone(), if name.starts_with(BLIND) { "?" } else { "1" }.to_owned())).collect()
}

fn policy_text(oracle: &Oracle) -> String {
    let approvers = oracle.approvers.clone().unwrap_or(["*".to_owned()].into());
    let required = oracle.required;
    format!(
        "[[policy]]\nrequired_approvals = {required}\napprovers = {:?}\nemergency_approvers = ['on-call']",
        Vec::from_iter(approvers)
    )
}

impl History {
    async fn new(seed: u64, percent_failing: u8) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let approvers = random.bool().then(|| WRITERS[..3].iter().map(|login| (*login).to_owned()).collect());
        let mut oracle = Oracle { required: random.choice([1, 1, 2]).unwrap(), approvers, ..Oracle::default() };
        let world = World::with("", &[(POLICY_FILE, &policy_text(&oracle))]).await;
        world.start_applied().await;
        let first = world.hub().tip("main");
        oracle.commits.push(Commit {
            authors: Names::new(),
            touches_stack: false,
            is_reviewed: true,
            is_only_policy: false,
            required: 0,
        });
        world.hub().random_failures = Some(RandomFailures::new(seed, percent_failing));
        let mut history = Self {
            world,
            random,
            oracle,
            commits: vec![first],
            open: Vec::new(),
            denials: Vec::new(),
            existing: Names::new(),
            extras: Names::new(),
            drifted: Names::new(),
            last_created: Names::new(),
            log: vec![format!("seed {seed}, {percent_failing}% of calls fail")],
            seen: BTreeMap::new(),
        };
        // Nobody knows who made the first commit, so no check is for it.
        history.push("README.md").await;
        history
    }

    fn writer(&mut self) -> &'static str {
        self.random.choice(WRITERS).unwrap()
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn new_resource(&mut self) -> String {
        format!("{}{}", if self.one_in(3) { BLIND } else { "known" }, self.random.u32(..))
    }

    /// Each file without a dot in its name is a resource.
    fn code(&self, commit: &str) -> Names {
        let files = self.world.hub().tree(commit).into_keys();
        files.filter(|file| !file.contains('.')).chain(self.extras.clone()).collect()
    }

    /// Delivers the webhooks, and retries the jobs until all have succeeded.
    async fn settle(&self) {
        self.world.settle().await;
        let waiting = "jobs WHERE key NOT IN ('reconcile', 'retention')";
        until("no job is left", async || {
            let is_done = self.world.database.count(waiting).await == 0;
            if !is_done {
                self.world.reconcile().await;
            }
            is_done.then_some(())
        })
        .await;
    }

    async fn settle_or_lose_webhooks(&mut self) {
        if self.random.bool() { self.settle().await } else { drop(self.world.take_webhooks()) }
    }

    async fn upload(&mut self, pull: i64) -> Names {
        let test_merge = self.world.hub().test_merge(pull);
        let code = self.code(&test_merge);
        let plan = plan_between(&resources(&self.existing), &resources(&code));
        let stored = async || (self.world.send_plan(pull, "prod", &plan).await.status == 201).then_some(());
        until("the plan is stored", stored).await;
        self.settle().await;
        &code - &self.existing
    }

    async fn propose(&mut self) {
        let opener = self.writer();
        let resource = self.new_resource();
        let number = self.world.hub().open(opener, &[(&resource, "1")]);
        let mut creates = self.upload(number).await;
        let mut last_pusher = opener;
        if self.one_in(3) {
            // A review of the first plan must not count for the second.
            let early = self.writer();
            self.world.hub().approve(number, early);
            last_pusher = self.writer();
            let resource = self.new_resource();
            self.world.hub().push_to(number, last_pusher, &[(&resource, "1")]);
            creates = self.upload(number).await;
        }
        let mut reviewers: Vec<_> = WRITERS.into_iter().chain(["reader"]).collect();
        reviewers.retain(|_| !self.one_in(5));
        reviewers.iter().for_each(|login| _ = self.world.hub().approve(number, login));
        let counts = |login: &&&str| ![opener, last_pusher].contains(login) && self.oracle.is_approver(login);
        let counted: Names = reviewers.iter().filter(counts).map(|login| (*login).to_owned()).collect();

        let pushed_later = self.random.choice([None, None, None, None, Some("NOTES.md"), Some("init.sh")]).unwrap();
        if let Some(file) = pushed_later {
            self.world.hub().push_to(number, opener, &[(file, &number.to_string())]);
            self.upload(number).await;
        }
        let code_is_unseen = pushed_later == Some("init.sh");
        let could_hide_it = code_is_unseen && creates.iter().any(|name| name.starts_with(BLIND));
        self.log.push(format!("{opener} opens {number}: {creates:?}, pushed by {last_pusher}, approved by {reviewers:?}, then {pushed_later:?}"));
        self.open.push(OpenPull {
            number,
            creates,
            planned_on: self.commits.len() - 1,
            authors: [opener, last_pusher].map(str::to_owned).into(),
            code_approvals: if code_is_unseen { 0 } else { counted.len() },
            reviewers: if could_hide_it { Names::new() } else { counted },
        });
    }

    async fn merge(&mut self) {
        let pull = self.open.remove(self.random.usize(..self.open.len()));
        let style = self.random.choice([Style::Merge, Style::Squash, Style::Rebase]).unwrap();
        self.commits.push(self.world.hub().merge(pull.number, style));
        let merged_at = self.commits.len() - 1;
        self.log.push(format!("{} is merged as {merged_at}, by {style:?}", pull.number));
        let required = self.oracle.required;
        let authority =
            (pull.reviewers.len() >= required).then_some(if pull.reviewers.is_empty() { "merge" } else { "review" });
        let OpenPull { creates, planned_on, authors, reviewers, .. } = pull;
        self.oracle.plans.push(Plan { creates, planned_on, merged_at, authority, reviewers, life: Life::Pending });
        self.oracle.commits.push(Commit {
            authors,
            touches_stack: true,
            is_reviewed: pull.code_approvals >= required,
            is_only_policy: false,
            required,
        });
        self.settle_or_lose_webhooks().await;
    }

    async fn push(&mut self, file: &str) {
        let pusher = self.writer();
        let required = self.oracle.required;
        let mut text = format!("# {}", self.commits.len());
        if file == POLICY_FILE {
            self.oracle.required = self.random.usize(..3);
            text = format!("{text}\n{}", policy_text(&self.oracle));
        }
        let name_in_commit = self.random.choice(["", "ann", "bob"]).unwrap();
        self.commits.push(self.world.hub().push_as("main", pusher, name_in_commit, &[(file, &text)]));
        self.log.push(format!(
            "{pusher} pushes {file} as {}; {} are required",
            self.commits.len() - 1,
            self.oracle.required
        ));
        let authors = [pusher.to_owned()].into();
        self.oracle.commits.push(Commit {
            authors,
            touches_stack: !file.ends_with(".md"),
            is_reviewed: false,
            is_only_policy: file == POLICY_FILE,
            required,
        });
        if file == POLICY_FILE { self.settle().await } else { self.settle_or_lose_webhooks().await }
    }

    /// Runs an apply job, whose plan also has `extra`.
    async fn run_job(&mut self, commit: usize, extra: Option<String>) {
        let mut code = self.code(&self.commits[commit]);
        code.extend(extra.clone());
        let check = Check {
            commit,
            creates: &code - &self.existing,
            deletes: !self.existing.is_subset(&code),
            existing: self.existing.clone(),
            drifted: self.drifted.clone(),
        };
        let existing = resources(&self.existing);
        let plan = with_drift(
            plan_between(&existing, &resources(&code)),
            &resources(&(&self.existing | &self.drifted)),
            &existing,
        );
        let actual = self.world.final_check(&self.commits[commit], plan).await;
        let expected = self.oracle.check(&check);
        self.log.push(format!("check {commit}: {:?}, drifted {:?}", check.creates, check.drifted));
        match expected {
            Answer::Allow { authority, plans } => {
                self.require(&actual, 200, &actual.json["authority"]["kind"], authority);
                if authority != "no_changes" {
                    self.apply(&actual, check, &plans).await;
                }
            }
            Answer::Deny { verdict, denial } => {
                self.require(&actual, 409, &actual.json["verdict"], verdict);
                if self.denials.iter().any(|earlier| earlier.id == actual.id()) {
                    self.oracle.forget_repeated_denial();
                } else if denial.is_some() {
                    let pull = self.world.server.get(&format!("/v1/checks/{}", actual.id())).await.json["pr"].as_i64();
                    self.denials.push(ShownDenial { id: actual.id(), pull });
                }
            }
        }
    }

    fn require(&mut self, answer: &server::Answer, status: u16, actual: &serde_json::Value, expected: &str) {
        let is_right = answer.status == status && actual == expected;
        assert!(
            is_right,
            "{}\nThe oracle says {status} {expected}, and the service {}",
            self.log.join("\n"),
            answer.text
        );
        self.log.push(format!("    {expected}"));
        *self.seen.entry(expected.to_owned()).or_default() += 1;
    }

    /// A job may be cancelled before it applies, and may not report.
    async fn apply(&mut self, allowed: &server::Answer, check: Check, plans: &[usize]) {
        if self.one_in(4) {
            return;
        }
        self.extras.extend(check.creates.iter().filter(|name| name.starts_with("extra")).cloned());
        self.last_created.clone_from(&check.creates);
        self.existing.extend(check.creates);
        self.drifted.clear();
        self.log.push("    applied".to_owned());
        if self.random.bool() {
            self.world.server.outcome(allowed, "applied").await.is(200);
            self.oracle.applied(check.commit, plans);
            self.log.push("    reported".to_owned());
        }
    }

    async fn run_some_job(&mut self) {
        let tip = self.commits.len() - 1;
        let commit = if self.one_in(5) { self.random.usize(1..=tip) } else { tip };
        let extra = self.one_in(3).then(|| format!("extra{}", self.random.u32(..)));
        self.run_job(commit, extra).await;
    }

    /// Runs the job of one of the latest denials again, with the same plan if it can.
    async fn run_denied_job(&mut self, index: usize) {
        let Check { commit, creates, .. } = self.oracle.denials[index].check.clone();
        self.run_job(
            commit,
            creates.into_iter().rfind(|name| name.starts_with("extra") && !self.extras.contains(name)),
        )
        .await;
    }

    fn recent_denial(&mut self) -> usize {
        self.random.usize(self.denials.len().saturating_sub(3)..self.denials.len())
    }

    /// Several people try, whether or not they may.
    async fn approve_denial(&mut self, index: usize) {
        for _ in 0..self.random.u8(1..4) {
            if self.oracle.denials[index].authority.is_some() {
                break;
            }
            let anyone = [self.writer(), self.writer(), self.writer(), self.writer(), "reader", "on-call", "admin"];
            let ShownDenial { id, pull } = &self.denials[index];
            let login = if pull.is_some() { self.random.choice(anyone).unwrap() } else { "admin" };
            match pull.filter(|_| login != "admin") {
                Some(pull) => _ = self.world.hub().comment(pull, login, &format!("/planparity approve {id} I read it")),
                None => _ = self.world.server.approve("checks", id).await.is(201),
            }
            self.settle().await;
            self.oracle.approve(index, login);
            self.log.push(format!("{login} approves the denial of {:?}", self.oracle.denials[index].check.creates));
        }
    }

    /// Two plans of one commit are denied, people approve both, and then both jobs run again.
    async fn compete(&mut self) {
        let first = self.denials.len();
        for _ in 0..2 {
            let extra = format!("extra{}", self.random.u32(..));
            self.run_job(self.commits.len() - 1, Some(extra)).await;
        }
        let mut denials: Vec<_> = (first..self.denials.len()).collect();
        for index in &denials {
            self.approve_denial(*index).await;
        }
        self.random.shuffle(&mut denials);
        for index in denials {
            self.run_denied_job(index).await;
        }
    }

    /// Deletes by hand something that the last apply made, and runs its job again. A saved refresh hides the drift.
    async fn undo(&mut self) {
        let Some(name) = self.random.choice(&self.last_created & &self.existing) else { return };
        self.existing.remove(&name);
        let is_refreshed = self.one_in(4);
        self.log.push(format!("{name} is deleted by hand, refreshed: {is_refreshed}"));
        if !is_refreshed {
            self.drifted.insert(name);
        }
        self.run_job(self.oracle.last_apply.max(1), None).await;
    }

    /// Some routes are called too seldom for evenly spread failures to hit them.
    fn fail_one_route(&mut self) {
        let routes =
            ["/contents/", "/git/trees/", "/git/ref/", "/commits", "/compare/", "/activity", "/permission", "/reviews"];
        let route = self.random.choice(routes).unwrap();
        self.world.hub().fail_next(route, self.random.choice([404, 404, 422, 500]).unwrap(), 1);
    }

    async fn step(&mut self) {
        match self.random.u8(..20) {
            0..=4 if self.open.len() < 2 => self.propose().await,
            0..=8 if !self.open.is_empty() => {
                self.merge().await;
                if self.random.bool() {
                    self.run_job(self.commits.len() - 1, None).await;
                }
            }
            9 | 10 => {
                let resource = self.new_resource();
                let file = self.random.choice([&resource, "init.sh", "README.md", "README.md", POLICY_FILE]).unwrap();
                self.push(file).await;
            }
            11..=13 if !self.denials.is_empty() => {
                let index = self.recent_denial();
                self.approve_denial(index).await;
                self.run_denied_job(index).await;
            }
            14 => self.compete().await,
            15 | 16 => self.undo().await,
            _ => self.run_some_job().await,
        }
    }
}

async fn explore(first_seed: u64, percent_failing: u8) {
    let seeds = std::env::var("SEEDS").map_or(4, |count| count.parse().unwrap());
    let mut seen = BTreeMap::<String, usize>::new();
    for seed in first_seed..first_seed + seeds {
        let mut history = History::new(seed, percent_failing).await;
        for _ in 0..STEPS {
            if percent_failing > 0 {
                history.fail_one_route();
            }
            history.step().await;
        }
        history.seen.into_iter().for_each(|(answer, count)| *seen.entry(answer).or_default() += count);
    }
    println!("{seen:?}");
    for answer in ["review", "difference", "mismatch", "no_plan", "not_approved"] {
        assert!(seen.contains_key(answer), "no check came to {answer}: {seen:?}");
    }
}

#[tokio::test]
async fn every_answer_is_the_oracles() {
    explore(0, 0).await;
}

#[tokio::test]
async fn and_so_it_is_while_github_fails_at_random() {
    explore(1000, 8).await;
}
