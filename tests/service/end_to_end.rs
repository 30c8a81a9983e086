//! Real `tofu` and real `curl`, from the plan to the apply.

use crate::support::github::Style;
use crate::support::server::ADMIN_TOKEN;
use crate::support::tofu::{Stack, data};
use crate::support::world::{REPO, World};
use crate::support::{Ran, assert_has, run};

/// The whole gate, as the manual gives it.
async fn curl(world: &World, stack: &Stack, route: &str) -> Ran {
    let mut curl = stack.command("curl");
    curl.args(["-sS", "--fail-with-body", "--retry", "5", "-L", "--max-redirs", "0", "--data-binary", "@plan.json"]);
    run(curl
        .args(["-H", "Accept: text/plain", "--oauth2-bearer", ADMIN_TOKEN])
        .arg(format!("{}{REPO}/{route}", world.server.url)))
    .await
}

/// Plans and reviews a new size, lets an unrelated change land, merges, and plans again with `size`.
async fn check_after_merge(size: &str) -> (Stack, Ran) {
    let (before, stack) = (data("app", "\"small\""), Stack::default());
    let world = World::with("", &[("app.tf", &before), ("dns.tf", &data("dns", "1"))]).await;
    let tree = |sha: &str| world.hub().tree(sha);
    let first = world.hub().tip("main");
    stack.apply_by_hand(&tree(&first), &[]).await;

    let code = format!("variable \"size\" {{}}\n{}", data("app", "var.size"));
    let pull = world.hub().open("author", &[("app.tf", &code)]);
    let head = world.hub().head(pull);
    stack.plan(&tree(&head), &["-var=size=large"]).await;
    curl(&world, &stack, &format!("plans?pr={pull}&commit={head}")).await.exits(0);
    world.settle().await;
    world.comment_has(pull, "!   input = \"small\" -> \"large\"");
    world.hub().approve(pull, "reviewer");

    let other = world.hub().open("colleague", &[("dns.tf", &data("dns", "2"))]);
    let unrelated = world.merge(other).await;
    stack.apply_by_hand(&tree(&unrelated), &[]).await;

    // No webhook has told the service of this merge yet.
    let merged = world.hub().merge(pull, Style::Squash);
    stack.plan(&tree(&merged), &[&format!("-var=size={size}")]).await;
    let checked = curl(&world, &stack, &format!("checks?commit={merged}&wait=1")).await;
    if checked.status == 0 {
        stack.apply().await.exits(0);
    }
    (stack, checked)
}

#[tokio::test]
async fn the_reviewed_plan_is_applied_despite_an_unrelated_apply() {
    let (stack, checked) = check_after_merge("large").await;
    assert_has(&checked.exits(0).stdout, "Allowed (match)");
    assert_eq!(stack.deployed(), "app=large dns=2");
}

#[tokio::test]
async fn a_changed_variable_is_denied_and_nothing_is_applied() {
    let (stack, checked) = check_after_merge("huge").await;
    let report = checked.exits(22).stdout;
    for part in [
        "Denied (mismatch)",
        "terraform_data.app: input",
        "\"small\" -> \"huge\"",
        "The variable size differs",
        "/planparity approve",
    ] {
        assert_has(&report, part);
    }
    assert_eq!(stack.deployed(), "app=small dns=2");
}
