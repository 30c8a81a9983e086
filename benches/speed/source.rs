//! What reading the saved plan adds, against the `show -json` that a job runs anyway.

use std::process::Stdio;

use crate::support::tofu::Stack;
use crate::support::{BINARY, command};
use crate::{in_turns, table};

/// A module with this many resources, each of which reads the one before through locals, a `for` and a template.
fn module(resources: usize) -> String {
    let resource = |n: usize| {
        let before = if n.is_multiple_of(10) { "var.seed".to_owned() } else { format!("terraform_data.r{}.id", n - 1) };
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

resource "terraform_data" "r{n}" {{
  input = {{
    url    = var.settings_{n}.port == 443 ? "https://${{{before}}}" : "http://${{{before}}}:${{var.settings_{n}.port}}"
    policy = local.policy_{n}
    tags   = local.tags_{n}
  }}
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
async fn planned(modules: usize) -> Planned {
    const RESOURCES: usize = 50;
    let call = |n| format!("module \"m{n}\" {{\n  source = \"./m{n}\"\n  seed = terraform_data.seed.id\n}}\n");
    let root = (0..modules).map(call).collect::<String>() + "resource \"terraform_data\" \"seed\" {}\n";
    let files = (0..modules).map(|n| (format!("m{n}/main.tf"), module(RESOURCES)));
    let tree: crate::support::github::Tree = files.chain([("main.tf".to_owned(), root)]).collect();
    let stack = Stack::default();
    stack.check_out(&tree);
    stack.tofu(&["init"]).await.exits(0);
    stack.plan(&tree, &[]).await;
    Planned { stack, resources: modules * RESOURCES, code_bytes: tree.values().map(String::len).sum() }
}

#[derive(Clone, Copy)]
enum Step {
    Show,
    DiffOfJson,
    DiffWithCode,
}

async fn run_step(planned: &Planned, step: Step) {
    let (program, arguments) = match step {
        Step::Show => ("tofu", "show -json tfplan"),
        Step::DiffOfJson => (BINARY, "diff plan.json plan.json"),
        Step::DiffWithCode => (BINARY, "diff plan.json plan.json --saved tfplan tfplan --dirs . ."),
    };
    let mut step = command(program);
    step.current_dir(planned.stack.dir()).args(arguments.split(' ')).stdout(Stdio::null());
    assert!(step.status().await.unwrap().success());
}

pub async fn run() {
    table(
        "Resources | Code, kB | `show -json`, ms | `diff` of the JSON, ms | With the saved plans, ms | Added, of `show -json`",
    );
    let plans = [planned(4).await, planned(40).await];
    for plan in &plans {
        let steps = [Step::Show, Step::DiffOfJson, Step::DiffWithCode];
        let [show, json, code] = in_turns(&steps, async |step| run_step(plan, *step).await).await;
        let added = 100.0 * (code - json) / show;
        println!(
            "| {} | {} | {show:.0} | {json:.1} | {code:.1} | {added:.1}% |",
            plan.resources,
            plan.code_bytes / 1000
        );
    }
    let [small, large] = in_turns(&plans, async |plan| run_step(plan, Step::DiffWithCode).await).await;
    println!("\nTen times the code takes {:.1}x the time.", large / small);
}
