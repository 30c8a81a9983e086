//! The CI client.

use std::process::Stdio;

use axum::http::StatusCode;
use nix::sys::signal::{Signal, kill};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::publishing::{assert_stays_text, hostile_plan};
use crate::support::plans::plan;
use crate::support::server::{ADMIN_TOKEN, Server};
use crate::support::tofu::{Stack, data};
use crate::support::{BINARY, assert_has, run, until};

fn client(stack: &Stack, url: &str, arguments: &[&str]) -> tokio::process::Command {
    let mut command = stack.command(BINARY);
    command
        .env("PLANPARITY_URL", url)
        .env("PLANPARITY_TOKEN", ADMIN_TOKEN)
        .args(arguments)
        .args(["--repo=acme/infra", "--commit=c1"]);
    command
}

async fn approve_all(server: &Server) {
    for plan in server.get("/v1/plans").await.items() {
        server.approve("plans", plan["id"].as_str().unwrap()).await.is(201);
    }
}

async fn uploaded(server: &Server, code: &str) -> Stack {
    let stack = Stack::default();
    stack.plan(&[("main.tf".into(), code.into())].into(), &[]).await;
    run(&mut client(&stack, &server.url, &["upload", "tfplan", "--pr=1"])).await.exits(0);
    stack
}

#[tokio::test]
async fn apply_applies_only_an_approved_plan_and_reports_the_outcome() {
    let (server, _) = Server::plain("").await;
    let stack = uploaded(&server, &data("a", "1")).await;
    let call = async |arguments: &[&str]| run(&mut client(&stack, &server.url, arguments)).await;
    assert_has(&call(&["apply", "tfplan"]).await.exits(2).stdout, "Denied (not_approved)");
    approve_all(&server).await;
    assert_has(&call(&["apply", "plan.json"]).await.exits(1).stderr, "needs the saved plan");
    let piped = run(client(&stack, &server.url, &["check", "-", "--format=json"])
        .stdin(std::fs::File::open(stack.file("plan.json")).unwrap()))
    .await;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&piped.exits(0).stdout).unwrap()["verdict"], "match");
    assert_eq!(stack.deployed(), "");
    call(&["apply", "tfplan"]).await.exits(0);
    assert_eq!(
        (stack.deployed().as_str(), &server.get("/v1/checks").await.items()[0]["outcome"]),
        ("a=1", &"applied".into())
    );
    call(&["check"]).await.exits(1);
}

#[tokio::test]
async fn a_signal_lets_the_apply_stop_cleanly() {
    let (server, _) = Server::plain("").await;
    let slow = "resource \"terraform_data\" \"b\" {\n  input = terraform_data.a.output\n  provisioner \"local-exec\" {\n    \
        command = \"touch started; exec tail -f /dev/null\"\n  }\n}\n";
    let stack = uploaded(&server, &(data("a", "1") + slow)).await;
    approve_all(&server).await;
    let apply = client(&stack, &server.url, &["apply", "tfplan"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    until("the apply is under way", async || stack.file("started").exists().then_some(())).await;
    kill(nix::unistd::Pid::from_raw(apply.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    let output = apply.wait_with_output().await.unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), "Gracefully shutting down");
    assert_eq!(
        (output.status.code(), &server.get("/v1/checks").await.items()[0]["outcome"]),
        (Some(1), &"failed".into())
    );
    assert!(stack.deployed().starts_with("a=1"));
}

#[tokio::test]
async fn wait_shows_the_denial_and_goes_on_once_it_is_approved() {
    let ((server, _), stack) = (Server::plain("").await, Stack::default());
    std::fs::write(stack.file("plan.json"), plan("", "a=1").to_string()).unwrap();
    let mut check = client(&stack, &server.url, &["check", "plan.json", "--wait=600"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(check.stderr.take().unwrap()).lines();
    assert_has(&progress.next_line().await.unwrap().unwrap(), "Denied (no_plan)");
    while !progress.next_line().await.unwrap().unwrap().contains("waiting for an approval") {}
    server.approve("checks", server.get("/v1/checks").await.items()[0]["id"].as_str().unwrap()).await.is(201);
    assert!(check.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_terragrunt_folder_is_one_stack_for_each_unit() {
    let ((server, _), stack) = (Server::plain("").await, Stack::default());
    let write = |unit: &str, code| {
        std::fs::create_dir_all(stack.file("out").join(unit)).unwrap();
        std::fs::write(stack.file("out").join(unit).join("tfplan.json"), plan("", code).to_string()).unwrap();
    };
    ["eu/db", "vpc"].into_iter().for_each(|unit| write(unit, "a=1"));
    run(&mut client(&stack, &server.url, &["upload", "out", "--pr=1", "--stack=prod"])).await.exits(0);
    server.get("/v1/plans").await.has(r#""stack":"prod/eu/db""#).has(r#""stack":"prod/vpc""#);
    approve_all(&server).await;
    run(&mut client(&stack, &server.url, &["check", "out", "--stack=prod"])).await.exits(0);
    write("eu/db", "a=2");
    run(&mut client(&stack, &server.url, &["check", "out", "--stack=prod"])).await.exits(2);
}

#[tokio::test]
async fn it_retries_what_may_pass_and_fails_closed_on_anything_else() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, stack) = (format!("http://{}", listener.local_addr().unwrap()), Stack::default());
    let proxy = async |uri: axum::http::Uri| {
        let status = StatusCode::from_bytes(&uri.path().as_bytes()[1..4]).unwrap();
        (status, [("location", "/200"), ("retry-after", "0")], r#"{"allowed": true}"#)
    };
    tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(proxy)).await });
    std::fs::write(stack.file("plan.json"), plan("", "a=1").to_string()).unwrap();
    for (url, retried) in [
        (format!("{url}/200"), false),
        (format!("{url}/302"), false),
        (format!("{url}/503"), true),
        ("http://127.0.0.1:9".into(), true),
    ] {
        let ran = run(&mut client(&stack, &url, &["check", "plan.json", "--timeout=1"])).await.exits(1);
        assert_eq!(ran.stderr.contains("Trying again"), retried, "{}", ran.stderr);
    }
}

#[tokio::test]
async fn hostile_text_is_no_workflow_command_and_no_markup() {
    let ((server, _), stack) = (Server::plain("").await, Stack::default());
    let call = async |arguments: &[&str], value| {
        std::fs::write(stack.file("plan.json"), hostile_plan(value).to_string()).unwrap();
        let mut command = client(&stack, &server.url, arguments);
        command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "summary").env("GITHUB_OUTPUT", "outputs");
        run(command.env("PLANPARITY_STACK", format!("::stop-commands::x,{}", crate::publishing::HOSTILE))).await
    };
    let mut ran = vec![call(&["upload", "plan.json", "--pr=1"], "one").await.exits(0)];
    approve_all(&server).await;
    for format in ["--format=text", "--format=json", "--format=markdown"] {
        ran.push(call(&["check", "plan.json", format], "two").await.exits(2));
    }
    let log: String = ran.iter().map(|ran| format!("{}{}", ran.stdout, ran.stderr)).collect();
    let commands: Vec<_> = log.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert_eq!(commands.len(), 6, "{log}");
    assert!(
        commands
            .iter()
            .all(|line| line.starts_with("::error title=") && !line.split("::").nth(1).unwrap().contains(','))
    );
    assert!(!log.contains("##["));
    assert_stays_text(&std::fs::read_to_string(stack.file("summary")).unwrap(), &server.url);
}

#[tokio::test]
async fn help_has_examples_and_there_are_completions() {
    let stack = Stack::default();
    for name in ["serve", "diff", "upload", "expect", "check", "apply", "approved"] {
        assert_has(
            &run(stack.command(BINARY).args([name, "--help"])).await.exits(0).stdout,
            &format!("  planparity {name}"),
        );
    }
    assert_has(&run(stack.command(BINARY).args(["completions", "zsh"])).await.exits(0).stdout, "#compdef planparity");
}
