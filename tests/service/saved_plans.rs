//! Saved plans through the client and through curl.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};

use crate::api::stored_in_the_clear;
use crate::support::github::Tree;
use crate::support::server::{ADMIN_TOKEN, Server};
use crate::support::tofu::{Stack, data};
use crate::support::world::{REPO, World};
use crate::support::{BINARY, Ran, assert_has, run};

/// A value that is unknown until the apply, with `mode` in it.
fn code(mode: &str) -> String {
    let url = format!("locals {{\n  url = \"postgres://${{terraform_data.db.output}}?sslmode={mode}\"\n}}\n");
    format!("variable \"run_id\" {{ default = 0 }}\n{url}{}{}", data("db", "1"), data("app", "local.url"))
}

fn tree(code: &str) -> Tree {
    [("main.tf".into(), code.into())].into()
}

async fn client(stack: &Stack, folder: &str, url: &str, arguments: &[&str]) -> Ran {
    let mut command = stack.command(BINARY);
    command.current_dir(stack.file(folder)).env("PLANPARITY_URL", url).env("PLANPARITY_TOKEN", ADMIN_TOKEN);
    run(command.args(arguments).arg("--repo=acme/infra")).await
}

async fn curl(stack: &Stack, server: &Server, fields: &[&str], route: &str) -> Ran {
    let mut curl = stack.command("curl");
    curl.args(["-sS", "--fail-with-body", "-H", "Accept: text/plain", "--oauth2-bearer", ADMIN_TOKEN]);
    curl.args(fields.iter().flat_map(|field| ["-F", field]));
    run(curl.arg(format!("{}{REPO}/{route}", server.url))).await
}

const BOTH: [&str; 2] = ["plan=@plan.json", "saved=@tfplan"];

async fn approve_newest(server: &Server) {
    server.approve("plans", server.get("/v1/plans").await.items()[0]["id"].as_str().unwrap()).await.is(201);
}

#[tokio::test]
async fn curl_and_the_client_read_a_saved_plan_alike() {
    let (server, _) = Server::plain("").await;
    let stack = Stack::default();
    stack.plan(&tree(&code("require")), &["-var=run_id=1"]).await;
    curl(&stack, &server, &BOTH, "plans?pr=1&commit=c1").await.exits(0);
    approve_newest(&server).await;
    let by_client = async |arguments: &[&str]| {
        client(&stack, ".", &server.url, &[&["check", "--commit=c1"], arguments].concat()).await
    };

    stack.plan(&tree(&code("disable")), &["-var=run_id=1"]).await;
    for denied in [
        curl(&stack, &server, &BOTH, "checks?commit=c1").await.exits(22),
        by_client(&["tfplan"]).await.exits(2),
        by_client(&["plan.json", "--saved=tfplan"]).await.exits(2),
    ] {
        assert_has(&denied.stdout, "local.url changed after the review, in main.tf:3.");
    }

    stack.plan(&tree(&code("require")), &["-var=run_id=2"]).await;
    let alone = by_client(&["plan.json"]).await.exits(2);
    assert_has(&alone.stdout, "Compared as JSON alone. For the current plan, only the JSON was given.");
    curl(&stack, &server, &BOTH, "checks?commit=c1").await.exits(0);
    by_client(&["tfplan"]).await.exits(0);

    stack.tofu(&["workspace", "new", "prod"]).await.exits(0);
    stack.plan(&tree(&code("require")), &[]).await;
    assert_has(&by_client(&["tfplan"]).await.exits(2).stdout, "state: workspace (another state)");
}

#[tokio::test]
async fn a_plan_that_was_approved_as_json_alone_is_applied_with_its_saved_plan() {
    let (server, _) = Server::plain("").await;
    let stack = Stack::default();
    server.post(&format!("{REPO}/plans?pr=1&commit=c1"), stack.plan(&tree(&code("require")), &[]).await).await.is(201);
    approve_newest(&server).await;
    let applied = client(&stack, ".", &server.url, &["apply", "tfplan", "--commit=c1"]).await.exits(0);
    assert_has(&applied.stdout, "For the approved plan, only the JSON was given.");
}

#[tokio::test]
async fn a_wrong_form_is_refused_with_its_remedy() {
    let (server, _) = Server::plain("").await;
    let stack = Stack::default();
    stack.plan(&tree(&code("require")), &[]).await;
    std::fs::write(stack.file("cut"), &std::fs::read(stack.file("tfplan")).unwrap()[..500]).unwrap();
    for (fields, remedy) in [
        (&["saved=@tfplan"][..], "The form has no `plan`"),
        (&["plan=@plan.json", "tfplan=@tfplan"], "-F saved=@tfplan"),
        (&["plan=@tfplan", "saved=@plan.json"], "This is not a saved plan"),
        (&["plan=@plan.json", "saved=tfplan"], "This is not a saved plan"),
        (&["plan=@plan.json", "saved=@cut"], "damaged or cut short"),
        (&["plan=@plan.json", "source=@plan.json", "saved=@tfplan"], "no other field"),
    ] {
        assert_has(&curl(&stack, &server, fields, "plans?pr=1&commit=c1").await.exits(22).stdout, remedy);
    }
    assert!(server.get("/v1/plans").await.items().is_empty());
}

#[tokio::test]
async fn a_plan_that_was_made_with_chdir_is_applied_in_its_own_folder() {
    let (server, _) = Server::plain("").await;
    let stack = Stack::default();
    stack.check_out(&[("infra/main.tf".into(), data("a", "1"))].into());
    stack.tofu(&["-chdir=infra", "plan", "-out=tfplan"]).await.exits(0);
    client(&stack, ".", &server.url, &["upload", "infra/tfplan", "--pr=1", "--commit=c1"]).await.exits(0);
    approve_newest(&server).await;
    client(&stack, ".", &server.url, &["apply", "infra/tfplan", "--commit=c1"]).await.exits(0);
    assert_eq!([stack.deployed_in("infra"), stack.deployed()], ["a=1", ""]);

    std::fs::rename(stack.file("infra/tfplan"), stack.file("tfplan")).unwrap();
    let check = async |options: &[&str]| {
        client(&stack, ".", &server.url, &[&["check", "tfplan", "--commit=c1"], options].concat()).await
    };
    assert_has(&check(&[]).await.stderr, "Name its folder with --dir.");
    assert_eq!(check(&["--dir=infra"]).await.stderr, "");
}

#[tokio::test]
async fn diff_renders_two_saved_plans() {
    let stack = Stack::default();
    stack.plan(&tree(&code("require")), &[]).await;
    std::fs::rename(stack.file("tfplan"), stack.file("approved.tfplan")).unwrap();
    stack.plan(&tree(&code("disable")), &[]).await;
    let diff = async |current| run(stack.command(BINARY).args(["diff", "approved.tfplan", current])).await;
    diff("approved.tfplan").await.exits(0);
    assert_has(&diff("tfplan").await.exits(2).stdout, "main.tf:3");
}

/// Stands in for an HTTP backend that has no state yet, and passes any other request on to the service.
struct Recorder {
    service: String,
    /// Each part of each request to the service, unpacked.
    sent: Mutex<Vec<u8>>,
}

async fn record(
    State(recorder): State<Arc<Recorder>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, Bytes) {
    if uri.path() == "/state" {
        return (StatusCode::NOT_FOUND, Bytes::new());
    }
    let boundary = multer::parse_boundary(headers["content-type"].to_str().unwrap()).unwrap();
    let mut form =
        multer::Multipart::new(futures_util::stream::iter([Ok::<_, std::io::Error>(body.clone())]), boundary);
    while let Some(field) = form.next_field().await.unwrap() {
        let part = zstd::decode_all(&field.bytes().await.unwrap()[..]).unwrap();
        recorder.sent.lock().unwrap().extend(part);
    }
    let passed_on = crate::support::server::client().request(method, format!("{}{uri}", recorder.service));
    let answer = passed_on.headers(headers).body(body).send().await.unwrap();
    (answer.status(), answer.bytes().await.unwrap())
}

#[tokio::test]
async fn no_planted_credential_is_in_a_request_a_row_a_report_or_the_log() {
    let (server, database) = Server::plain("").await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let recorder = Arc::new(Recorder { service: server.url.clone(), sent: Mutex::default() });
    tokio::spawn(
        axum::serve(listener, axum::Router::new().fallback(record).with_state(recorder.clone())).into_future(),
    );

    let mut random = fastrand::Rng::with_seed(11);
    let mut planted = Vec::new();
    let mut shown = String::new();
    for (step, mode) in [("upload", "require"), ("check", "require"), ("check", "disable")] {
        let [in_url, in_query, in_local, by_option, in_connection] =
            [(); 5].map(|()| format!("canary{}", random.u64(..)));
        let backend = format!(
            "locals {{ user = \"{in_local}\" }}\nterraform {{\n backend \"http\" {{\n username = local.user\n \
             address = \"http://ci:{in_url}@{address}/state?token={in_query}\"\n }}\n}}\n"
        );
        let job = format!(
            "resource \"terraform_data\" \"job\" {{\n connection {{\n host = \"127.0.0.1\"\n password = \"{in_connection}\"\n }}\n \
             provisioner \"remote-exec\" {{ inline = [\"true\"] }}\n}}\n"
        );
        let stack = Stack::default();
        let tree = [("main.tf".into(), code(mode) + &job), ("backend.tf".into(), backend)].into();
        stack.check_out(&tree);
        stack.tofu(&["init", &format!("-backend-config=password={by_option}")]).await.exits(0);
        stack.plan(&tree, &[]).await;
        planted.extend([in_url, in_query, in_local, by_option, in_connection]);

        let arguments = [step, "tfplan", "--commit=c1", if step == "upload" { "--pr=1" } else { "--format=json" }];
        let ran = client(&stack, ".", &format!("http://{address}"), &arguments).await.exits(if mode == "require" {
            0
        } else {
            2
        });
        shown += &(ran.stdout + &ran.stderr);
        let route = if step == "upload" { "plans?pr=1&commit=c1" } else { "checks?commit=c1" };
        shown += &curl(&stack, &server, &BOTH, route).await.stdout;
        if step == "upload" {
            approve_newest(&server).await;
        }
    }

    // A real plan whose provider block spells out its keys.
    let stack = Stack::default();
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/saved/provider-account-digits");
    let mut plan: serde_json::Value =
        serde_json::from_slice(&std::fs::read(format!("{case}/current.json")).unwrap()).unwrap();
    planted.push("canary-in-provider".to_owned());
    plan["configuration"]["provider_config"]["aws"]["expressions"]["secret_key"] =
        serde_json::json!({ "constant_value": planted.last() });
    std::fs::write(stack.file("plan.json"), plan.to_string()).unwrap();
    let arguments = ["upload", "plan.json", &format!("--saved={case}/current.tfplan"), "--pr=2", "--commit=c2"];
    client(&stack, ".", &format!("http://{address}"), &arguments).await.exits(0);

    shown += &String::from_utf8_lossy(&recorder.sent.lock().unwrap());
    shown += &(server.log() + &stored_in_the_clear(&database).await);
    assert!(shown.contains("local.url") && shown.contains("planned_values") && !shown.contains("sslmode"));
    for secret in planted {
        assert!(!shown.contains(&secret), "{secret}");
    }
}

/// A checkout with the stacks `a`, `b` and `c`. `a` calls a module that lies in `c`.
struct Monorepo {
    world: World,
    checkout: Stack,
}

impl Monorepo {
    async fn new() -> Self {
        let calls = "module \"m\" { source = \"../c/m\" }\n";
        let files = [("a/main.tf", calls), ("b/main.tf", "\n"), ("c/main.tf", "\n"), ("c/m/main.tf", "\n")];
        let repo = Self { world: World::with("", &files).await, checkout: Stack::default() };
        run(repo.checkout.command("git").arg("init")).await.exits(0);
        let tip = repo.world.hub().tip("main");
        for stack in ["a", "b", "c"] {
            repo.run(stack, &tip, &["check"]).await.exits(0);
        }
        repo
    }

    async fn run(&self, stack: &str, commit: &str, arguments: &[&str]) -> Ran {
        let tree = self.world.hub().tree(commit);
        self.checkout.check_out(&tree);
        for step in [&["init"][..], &["plan", "-out=tfplan"]] {
            self.checkout.tofu(&[&[&*format!("-chdir={stack}")], step].concat()).await.exits(0);
        }
        let (name, commit) = (format!("--stack={stack}"), format!("--commit={commit}"));
        client(&self.checkout, stack, &self.world.server.url, &[arguments, &["tfplan", &name, &commit]].concat()).await
    }

    async fn merge_reviewed(&self, stack: &str, code: &str) -> String {
        let pull = self.world.hub().open("author", &[(&format!("{stack}/new.tf"), code)]);
        let head = self.world.hub().head(pull);
        self.run(stack, &head, &["upload", &format!("--pr={pull}")]).await.exits(0);
        self.world.settle().await;
        self.world.hub().approve(pull, "reviewer");
        self.world.merge(pull).await
    }
}

#[tokio::test]
async fn a_change_in_another_stack_is_not_unreviewed_code() {
    for (file, verdict) in [
        ("b/locals.tf", "match"),
        ("c/locals.tf", "match"),
        ("c/m/locals.tf", "unreviewed_code"),
        ("a/locals.tf", "unreviewed_code"),
        ("scripts/run.sh", "unreviewed_code"),
    ] {
        let repo = Monorepo::new().await;
        repo.merge_reviewed("a", &code("require")).await;
        let commit = repo.world.push("cowboy", file).await;
        assert_has(&repo.run("a", &commit, &["check"]).await.stdout, &format!("({verdict})"));
    }
}

#[tokio::test]
async fn a_stack_that_runs_scripts_trusts_only_stacks_that_had_a_reviewed_apply() {
    let job = "resource \"terraform_data\" \"job\" {\n provisioner \"local-exec\" { command = \"true\" }\n}\n";
    let repo = Monorepo::new().await;
    let commit = repo.merge_reviewed("b", &data("b", "1")).await;
    repo.run("b", &commit, &["apply"]).await.exits(0);
    repo.merge_reviewed("a", job).await;
    let commit = repo.world.push("cowboy", "b/locals.tf").await;
    repo.run("a", &commit, &["check"]).await.exits(0);
    let commit = repo.world.push("cowboy", "c/helper.sh").await;
    assert_has(&repo.run("a", &commit, &["check"]).await.stdout, "(unreviewed_code)");
}
