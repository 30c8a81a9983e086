//! The example workflows and the Action, run by a small stand-in for the Actions runner.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::github::Style;
use crate::support::server::Server;
use crate::support::tofu::{Stack, data};
use crate::support::world::World;
use crate::support::{BINARY, command, run};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

type Names = BTreeMap<String, String>;

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap()).unwrap()
}

fn names<const N: usize>(pairs: [(&str, &str); N]) -> Names {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Fills in each `${{ name }}`. An unknown name fails the test.
fn expand(value: &Value, context: &Names) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut parts = text.split("${{ ");
    let start = parts.next().unwrap().to_owned();
    parts.map(|part| part.split_once(" }}").unwrap()).fold(start, |text, (name, rest)| text + &context[name] + rest)
}

fn expand_all(table: &Value, context: &Names) -> Names {
    table.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), expand(value, context))).collect()
}

/// Serves a release that holds this build, packed by the release workflow's own script.
async fn releases(folder: PathBuf) -> String {
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    run(command(format!("{ROOT}/scripts/archive")).env("GZIP", "-1").args([BINARY, &target]).arg(&folder))
        .await
        .exits(0);
    let route = format!("/your-org/planparity/releases/download/v{}/{{file}}", env!("CARGO_PKG_VERSION"));
    let file =
        async move |axum::extract::Path(name): axum::extract::Path<String>| std::fs::read(folder.join(name)).unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        async move { axum::serve(listener, axum::Router::new().route(&route, axum::routing::get(file))).await },
    );
    url
}

struct Runner {
    world: World,
    stack: Stack,
    workflow: Value,
    /// Without one, the client is on the `PATH` already.
    releases: Option<String>,
}

fn path_with_client() -> String {
    format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

impl Runner {
    async fn new(example: &str, policy: &str) -> Self {
        let workflow = yaml(&format!("examples/workflows/{example}.yml"));
        Self { world: World::with(policy, &[]).await, stack: Stack::default(), workflow, releases: None }
    }

    async fn pull_request(&self, pull: i64) {
        let sha = self.world.hub().test_merge(pull);
        let details = self.world.hub().pulls[&pull].clone();
        let event = json!({ "pull_request": { "number": pull, "head": { "sha": details.head } } });
        let context = names([
            ("github.event.pull_request.number", &pull.to_string()),
            ("github.event.pull_request.head.sha", &details.head),
            ("github.base_ref", &details.base_branch),
        ]);
        assert!(self.event("pull_request", &format!("refs/pull/{pull}/merge"), &sha, &event, context).await);
        self.world.settle().await;
    }

    async fn push(&self, branch: &str, sha: &str) -> bool {
        self.event("push", &format!("refs/heads/{branch}"), sha, &json!({}), names([("github.ref_name", branch)])).await
    }

    /// Runs the jobs for an event. False if a step fails.
    async fn event(&self, name: &str, git_ref: &str, sha: &str, event: &Value, mut context: Names) -> bool {
        let (github, repository) = {
            let mut hub = self.world.hub();
            hub.run_claims = hub.claims("", name, git_ref, sha);
            self.stack.check_out(&hub.tree(sha));
            (hub.url.clone(), hub.name.clone())
        };
        let file = |name: &str| self.stack.file(name).display().to_string();
        std::fs::write(file("event.json"), event.to_string()).unwrap();
        let path = if self.releases.is_some() { std::env::var("PATH").unwrap() } else { path_with_client() };
        let environment = names([
            ("PATH", &path),
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_REPOSITORY", &repository),
            ("GITHUB_SHA", sha),
            ("GITHUB_EVENT_PATH", &file("event.json")),
            ("GITHUB_OUTPUT", &file("outputs")),
            ("GITHUB_STEP_SUMMARY", &file("summary")),
            ("GITHUB_PATH", &file("path")),
            ("GITHUB_ACTION_PATH", ROOT),
            ("RUNNER_TEMP", &file("temp")),
            ("ACTIONS_ID_TOKEN_REQUEST_URL", &format!("{github}/actions/token?api-version=2.0")),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "runner-token"),
        ]);
        context.extend(names([
            ("vars.PLANPARITY_URL", &self.world.server.url),
            ("github.server_url", self.releases.as_deref().unwrap_or("http://127.0.0.1:9")),
            ("github.action_repository", "your-org/planparity"),
        ]));
        let jobs = self.workflow["jobs"].as_object().unwrap().values();
        for job in jobs.filter(|job| job["if"] == format!("github.event_name == '{name}'")) {
            for stack in job["strategy"]["matrix"]["stack"].as_array().unwrap_or(&vec![json!("")]) {
                context.insert("matrix.stack".into(), expand(stack, &context));
                for step in job["steps"].as_array().unwrap() {
                    if !self.step(step, &mut context, &environment).await {
                        return false;
                    }
                }
            }
        }
        true
    }

    async fn step(&self, step: &Value, context: &mut Names, environment: &Names) -> bool {
        let (action, mut inner) = (yaml("action.yml"), context.clone());
        let shell_step = match step["uses"].as_str() {
            None => step,
            Some(name) if name == format!("your-org/planparity@v{}", env!("CARGO_PKG_VERSION")) => {
                let mut given = expand_all(&step["with"], context);
                for (name, input) in action["inputs"].as_object().unwrap() {
                    inner.insert(
                        format!("inputs.{name}"),
                        given.remove(name).unwrap_or(input["default"].as_str().unwrap_or_default().into()),
                    );
                }
                assert!(given.is_empty(), "the Action has no inputs {given:?}");
                &action["runs"]["steps"][0]
            }
            Some(other) => {
                return other.starts_with("actions/checkout@") || other.starts_with("opentofu/setup-opentofu@");
            }
        };
        let mut bash = self.stack.command("bash");
        bash.args(["-eo", "pipefail", "-c", shell_step["run"].as_str().unwrap()])
            .envs(environment)
            .envs(expand_all(&shell_step["env"], &inner));
        bash.current_dir(
            self.stack.file(&shell_step.get("working-directory").map_or(".".into(), |it| expand(it, &inner))),
        );
        let ran = run(&mut bash).await;
        println!("{}{}", ran.stdout, ran.stderr);
        if let (Some(id), Some(variables)) = (step["id"].as_str(), self.output("variables")) {
            for (name, value) in serde_json::from_str::<Names>(&variables).unwrap() {
                context.insert(format!("fromJSON(steps.{id}.outputs.variables).{name}"), value);
            }
        }
        ran.status == 0
    }

    /// The latest value of a step output.
    fn output(&self, name: &str) -> Option<String> {
        let text = std::fs::read_to_string(self.stack.file("outputs")).ok()?;
        Some(text.rsplit_once(&format!("{name}<<"))?.1.lines().nth(1)?.to_owned())
    }
}

#[tokio::test]
async fn actionlint_accepts_every_workflow() {
    let files = ["examples/workflows", ".github/workflows"]
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    run(command("actionlint").args(files.map(|entry| entry.unwrap().path()))).await.exits(0);
}

#[tokio::test]
async fn the_curl_and_action_examples_apply_a_reviewed_plan_and_no_other() {
    for example in ["curl", "action"] {
        let mut runner = Runner::new(example, "").await;
        if example == "action" {
            runner.releases = Some(releases(runner.stack.file("dist")).await);
            runner.workflow["jobs"]["apply"]["steps"][3]["with"]["wait"] = 0.into();
        }
        for (input, reviewer) in [("1", "reviewer"), ("2", "reader")] {
            let pull = runner.world.hub().open("author", &[("main.tf", &data("a", input))]);
            runner.pull_request(pull).await;
            runner.world.hub().approve(pull, reviewer);
            assert_eq!(runner.push("main", &runner.world.merge(pull).await).await, reviewer == "reviewer");
            assert_eq!(runner.stack.deployed(), "a=1");
        }
        if example == "action" {
            assert_eq!(
                ["verdict", "allowed", "outcome"].map(|name| runner.output(name).unwrap()),
                ["not_approved", "false", "applied"]
            );
            crate::support::assert_has(&std::fs::read_to_string(runner.stack.file("summary")).unwrap(), "### Denied");
        }
    }
}

#[tokio::test]
async fn the_monorepo_example_runs() {
    let runner = Runner::new("monorepo", "").await;
    let pull = runner
        .world
        .hub()
        .open("author", &[("stacks/network/main.tf", &data("vpc", "1")), ("stacks/app/main.tf", &data("web", "2"))]);
    runner.pull_request(pull).await;
    runner.world.hub().approve(pull, "reviewer");
    assert!(runner.push("main", &runner.world.merge(pull).await).await);
    assert_eq!(["stacks/network", "stacks/app"].map(|folder| runner.stack.deployed_in(folder)), ["vpc=1", "web=2"]);
}

#[tokio::test]
async fn the_merge_queue_example_runs() {
    let runner = Runner::new("merge-queue", "[[policy]]\napply_before_merge = true").await;
    let pull = runner.world.hub().open("author", &[("main.tf", &data("a", "1"))]);
    runner.pull_request(pull).await;
    runner.world.hub().approve(pull, "reviewer");
    let sha = runner.world.hub().enqueue(pull);
    assert!(
        runner.event("merge_group", "refs/heads/gh-readonly-queue/main/pr-1-0", &sha, &json!({}), Names::new()).await
    );
    assert_eq!(runner.stack.deployed(), "a=1");
}

#[tokio::test]
async fn the_branch_per_environment_example_runs() {
    let runner =
        Runner::new("branch-per-environment", "[[policy]]\nstacks = 'staging'\ndeploy_branch = 'staging'").await;
    let first = runner.world.hub().tip("main");
    runner.world.hub().set_branch("staging", &first, "founder");
    let head = runner.world.hub().push(
        "main",
        "author",
        &[("main.tf", &format!("variable \"image_url\" {{}}\n{}", data("app", "var.image_url")))],
    );
    let pull = runner.world.hub().open_between("author", "main", "staging");
    runner.pull_request(pull).await;
    runner.world.hub().approve(pull, "reviewer");
    let commit = runner.world.hub().merge(pull, Style::Merge);
    assert!(runner.push("staging", &commit).await);
    assert_eq!(runner.stack.deployed(), format!("app=registry.example.com/app:{head}"));
}

#[tokio::test]
async fn the_gitlab_example_runs() {
    let ((server, _), stack, pipeline) = (Server::plain("").await, Stack::default(), yaml("examples/gitlab-ci.yml"));
    let token = server.token(&["upload", "check"], "acme/*").await.field("token");
    let shell = async |script: &str| {
        let mut sh = stack.command("sh");
        sh.args(["-ec", &format!("export CI_COMMIT_SHA=$(git rev-parse -q --verify HEAD)\n{script}")])
            .envs(expand_all(&pipeline["variables"], &Names::new()));
        sh.envs(names([("PATH", &path_with_client()), ("PLANPARITY_URL", &server.url), ("PLANPARITY_TOKEN", &token)]));
        run(sh.envs(names([
            ("CI_PROJECT_ROOT_NAMESPACE", "acme"),
            ("CI_PROJECT_NAME", "infra"),
            ("CI_MERGE_REQUEST_IID", "3"),
        ])))
        .await
    };
    let job = |name: &str| {
        pipeline[name]["script"]
            .as_array()
            .unwrap()
            .iter()
            .map(|line| line.as_str().unwrap())
            .collect::<Vec<_>>()
            .join("\n")
    };
    std::fs::write(stack.file("main.tf"), data("a", "1")).unwrap();
    let start = "git init -b main; git config user.name test; git config user.email test@example.test
        git commit --allow-empty -m first; git checkout -b topic; git add main.tf; git commit -m change";
    shell(start).await.exits(0);
    shell(&job("plan")).await.exits(0);
    shell("git checkout main; git merge --no-ff --no-edit topic").await.exits(0);
    shell(&job("apply")).await.exits(2);
    server.approve("plans", server.get("/v1/plans").await.items()[0]["id"].as_str().unwrap()).await.is(201);
    shell(&job("apply")).await.exits(0);
    assert_eq!(stack.deployed(), "a=1");
}
