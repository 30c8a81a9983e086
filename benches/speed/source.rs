//! What reading the saved plan adds, against the `show -json` that a job runs anyway.

use std::process::Stdio;

use crate::support::server::{ADMIN_TOKEN, Server};
use crate::support::tofu::Stack;
use crate::support::{BINARY, command};
use crate::{in_turns, table};

#[derive(Clone, Copy, PartialEq)]
enum Provider {
    Aws,
    /// `show -json` starts no provider then, so this is the worst case.
    BuiltIn,
}

/// Creating resources calls nothing, and any call would go to a closed port.
const AWS: &str = r#"
provider "aws" {
  region                      = "eu-west-1"
  access_key                  = "none"
  secret_key                  = "none"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
  endpoints {
    iam = "http://127.0.0.1:9"
    sts = "http://127.0.0.1:9"
  }
}
"#;

/// A module with this many resources, each of which reads the one before through locals, a `for` and a template.
fn module(resources: usize, provider: Provider) -> String {
    let (kind, open, close) = match provider {
        Provider::Aws => ("aws_iam_policy", "", ""),
        Provider::BuiltIn => ("terraform_data", "input = {", "}"),
    };
    let resource = |n: usize| {
        let before = if n.is_multiple_of(10) { "var.seed".to_owned() } else { format!("{kind}.r{}.id", n - 1) };
        format!(
            r#"
variable "settings_{n}" {{
  description = "The settings of service {n}."
  type        = object({{ port = optional(number, 8080), tags = optional(map(string), {{}}), actions = list(string) }})
  default     = {{ actions = ["read", "write"] }}
}}

locals {{
  tags_{n} = merge(var.settings_{n}.tags, {{ Name = "service-{n}", Parent = {before} }})
  policy_{n} = jsonencode({{
    Statement = [for action in var.settings_{n}.actions : {{ Action = "svc:${{action}}", Resource = "arn:${{{before}}}/*" }}]
  }})
}}

resource "{kind}" "r{n}" {{
  {open}
    description = var.settings_{n}.port == 443 ? "https://${{{before}}}" : "http://${{{before}}}:${{var.settings_{n}.port}}"
    policy = local.policy_{n}
    tags   = local.tags_{n}
  {close}
}}
"#
        )
    };
    (0..resources).map(resource).collect::<String>() + "variable \"seed\" {}\n"
}

struct Planned {
    stack: Stack,
    resources: usize,
    code_bytes: usize,
}

/// Each module has its own folder and 50 resources.
async fn planned(modules: usize, provider: Provider) -> Planned {
    const RESOURCES: usize = 50;
    let call = |n| format!("module \"m{n}\" {{\n  source = \"./m{n}\"\n  seed = terraform_data.seed.id\n}}\n");
    let root = (0..modules).map(call).collect::<String>() + "resource \"terraform_data\" \"seed\" {}\n";
    let root = if provider == Provider::Aws { root + AWS } else { root };
    let files = (0..modules).map(|n| (format!("m{n}/main.tf"), module(RESOURCES, provider)));
    let tree: crate::support::github::Tree = files.chain([("main.tf".to_owned(), root)]).collect();
    let stack = Stack::default();
    stack.check_out(&tree);
    let mirror = std::env::var("PROVIDER_MIRROR").expect("scripts/bench sets PROVIDER_MIRROR");
    stack.tofu(&["init", &format!("-plugin-dir={mirror}")]).await.exits(0);
    stack.plan(&tree, &[]).await;
    Planned { stack, resources: modules * RESOURCES, code_bytes: tree.values().map(String::len).sum() }
}

#[derive(Clone, Copy)]
enum Step {
    Show,
    UploadJson,
    UploadBoth,
    Diff,
}

async fn run_step(planned: &Planned, step: Step, server: &Server) {
    let (program, arguments) = match step {
        Step::Show => ("tofu", "show -json tfplan"),
        Step::UploadJson => (BINARY, "upload plan.json --repo acme/infra --pr 1 --commit c1"),
        Step::UploadBoth => (BINARY, "upload plan.json --repo acme/infra --pr 1 --commit c2 --saved tfplan"),
        Step::Diff => (BINARY, "diff plan.json plan.json --saved tfplan tfplan --dirs . ."),
    };
    let mut step = command(program);
    step.env("HOME", planned.stack.dir()).env("PLANPARITY_URL", &server.url).env("PLANPARITY_TOKEN", ADMIN_TOKEN);
    step.current_dir(planned.stack.dir()).args(arguments.split(' ')).stdout(Stdio::null());
    assert!(step.status().await.unwrap().success());
}

pub async fn run() {
    let (server, _database) = Server::plain("").await;
    table(
        "Resources | Code, kB | `show -json`, ms | `upload` of the JSON, ms | With the saved plan, ms | Added, of `show -json`",
    );
    let mut growth = Vec::new();
    for (name, provider) in [("`aws_iam_policy`", Provider::Aws), ("`terraform_data`", Provider::BuiltIn)] {
        let plans = [planned(2, provider).await, planned(20, provider).await];
        for plan in &plans {
            let steps = [Step::Show, Step::UploadJson, Step::UploadBoth];
            let [show, json, both] = in_turns(&steps, async |step| run_step(plan, *step, &server).await).await;
            let added = 100.0 * (both - json) / show;
            println!(
                "| {} {name} | {} | {show:.0} | {json:.0} | {both:.0} | {added:.1}% |",
                plan.resources,
                plan.code_bytes / 1000
            );
        }
        let [small, large] = in_turns(&plans, async |plan| run_step(plan, Step::Diff, &server).await).await;
        growth.push(format!("{:.1}x", large / small));
    }
    println!("\nWith ten times the code, `diff --saved` takes {} the time.", growth.join(" and "));
}
