//! Rules of the comparison without saved plans that the labelled pairs show only one side of.

use planparity::parity::{self, Approved, Verdict};
use planparity::rules::{FIRST_EDITION, Rules};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{data, diff, json, key, pair, read};

fn saved_pair(name: &str) -> [Value; 2] {
    ["approved", "current"].map(|side| json(data(&format!("saved/{name}/{side}.json"))))
}

fn replaced(plan: &Value, old: &str, new: &str) -> Value {
    assert!(plan.to_string().contains(old), "{old}");
    serde_json::from_str(&plan.to_string().replace(old, new)).unwrap()
}

#[test]
fn a_role_in_a_template_is_the_same_only_if_both_plans_read_their_account() {
    let [approved, current] = pair("role-name-in-template");
    assert_eq!(diff(&approved, &current).verdict, Verdict::Match);
    let [approved, current] = [approved, current].map(|plan| replaced(&plan, "aws_caller_identity", "aws_partition"));
    assert_eq!(diff(&approved, &current).differences[0].location(), "provider.aws: assume_role[0].role_arn");
}

#[test]
fn an_ephemeral_resources_arguments_count_where_the_json_has_them() {
    let [approved, current] = saved_pair("ephemeral-resource-argument");
    assert_eq!(diff(&approved, &approved).verdict, Verdict::Match);
    assert_eq!(
        diff(&approved, &current).differences[0].cause.as_deref(),
        Some("The arguments of ephemeral.random_password.db changed.")
    );
}

#[test]
fn a_check_blocks_data_source_is_no_change() {
    let [_, mut plan] = pair("check-probe-answer-moves");
    plan["resource_changes"].as_array_mut().unwrap().retain(|change| change["mode"] == "data");
    plan["planned_values"] = json!({});
    plan["complete"] = json!(false);
    assert_eq!(diff(&plan, &plan).verdict, Verdict::NoChanges);

    // Version 1 of the stored form has it as an effect.
    let [approved, current] = pair("check-probe-answer-moves");
    let approved = replaced(&approved, "read_because_check_nested", "read_because_config_unknown");
    assert_eq!(diff(&approved, &current).verdict, Verdict::Match);
}

fn plan_of(address: &str, before: Value, after: Value, expressions: Value) -> Value {
    let action = match (before.is_null(), before == after) {
        (true, _) => "create",
        (false, true) => "no-op",
        (false, false) => "update",
    };
    let other = json!({ "address": "thing.other", "mode": "managed", "change": { "actions": ["create"], "after": { "a": 1 } } });
    let change = json!({ "actions": [action], "before": before, "after": after });
    json!({
        "format_version": "1.2", "planned_values": {},
        "resource_changes": [{ "address": address, "mode": "managed", "change": change }, other],
        "configuration": { "root_module": { "resources": [{ "address": address, "expressions": expressions }] } },
    })
}

#[test]
fn a_login_on_a_resource_may_differ_and_what_it_fetches_may_not() {
    let release = |password, repository| {
        plan_of(
            "helm_release.app",
            Value::Null,
            json!({ "repository_password": password, "repository": repository }),
            json!({}),
        )
    };
    assert_eq!(diff(&release("one", "charts"), &release("two", "charts")).verdict, Verdict::Match);
    assert_eq!(diff(&release("one", "charts"), &release("two", "other")).verdict, Verdict::Mismatch);
}

#[test]
fn on_a_retry_only_an_attribute_that_the_code_leaves_unset_may_have_another_value() {
    let retry = |size: Value| {
        let expressions = json!({ "size": size });
        let stored = json!({ "id": "1", "size": 2 });
        let approved = plan_of("thing.a", Value::Null, json!({ "size": 1 }), expressions.clone());
        diff(&approved, &plan_of("thing.a", stored.clone(), stored, expressions))
    };
    assert_eq!(retry(json!({ "constant_value": null })).verdict, Verdict::Remainder);
    let denied = retry(json!({ "constant_value": 1 }));
    assert_eq!(denied.differences[0].cause.as_deref(), Some("It is in state, but with another size."));
}

#[test]
fn a_plan_that_was_stored_under_fewer_rules_still_matches() {
    let version = |etag| {
        let repository = json!({ "id": "r", "etag": etag });
        let mut plan = plan_of("github_repository.r", repository.clone(), repository, json!({}));
        plan["resource_changes"][1]["change"]["after_unknown"] = json!({ "b": true });
        let reads =
            json!({ "address": "thing.other", "expressions": { "b": { "references": ["github_repository.r"] } } });
        plan["configuration"]["root_module"]["resources"].as_array_mut().unwrap().push(reads);
        read(&plan)
    };
    let verdict = |approved, etag| {
        parity::compare(&[Approved::pending(approved)], (&version(etag)).into(), Rules::built_in(), &key()).verdict
    };
    let now = version("one").plan;
    assert_eq!(verdict(&now, "two"), Verdict::Match);

    let mut earlier = now.clone();
    earlier.inputs.referents.values_mut().flatten().for_each(|(_, digests)| digests.truncate(1));
    assert_eq!(verdict(&earlier, "one"), Verdict::Match);
    assert_eq!(verdict(&earlier, "two"), Verdict::Mismatch);
}

/// If this fails, put the row back and add another, with a `since` that no release has had.
#[test]
fn released_rules_stay_as_they_are() {
    let table: toml::Table = include_str!("../../config/rules.toml").parse().unwrap();
    let mut digest = Sha256::new();
    for (row, rule) in table["rule"].as_array().unwrap().iter().zip(Rules::built_in().iter()) {
        let fields = ["type", "address", "path", "equivalence"].map(|key| row.get(key));
        if rule.since == FIRST_EDITION {
            digest.update(json!(fields).to_string());
        }
    }
    assert_eq!(hex::encode(&digest.finalize()[..8]), "ba72b8dc96f46a42");
}

#[test]
fn the_time_that_the_lambda_module_stamps_on_a_package_does_not_count() {
    let archive = |address, timestamp, filename| {
        plan_of(
            address,
            Value::Null,
            json!({ "triggers": { "timestamp": timestamp, "filename": filename } }),
            json!({}),
        )
    };
    let verdict = |address, filename| diff(&archive(address, "1", "a.zip"), &archive(address, "2", filename)).verdict;
    assert_eq!(verdict("module.api.null_resource.archive[0]", "a.zip"), Verdict::Match);
    assert_eq!(verdict("module.api.null_resource.archive[0]", "b.zip"), Verdict::Mismatch);
    assert_eq!(verdict("module.api.null_resource.other", "a.zip"), Verdict::Mismatch);
}

#[test]
fn objects_that_no_plan_changes_are_not_printed_but_their_order_is() {
    let shown = |after: Value| {
        let before = json!({ "id": "1", "rules": [{ "key": "hunter2" }, { "key": "b" }] });
        let edited = plan_of("thing.a", before.clone(), json!({ "id": "1", "rules": after }), json!({}));
        diff(&plan_of("thing.a", before.clone(), before, json!({})), &edited).differences[0].current_text.clone()
    };
    let appended = shown(json!([{ "key": "hunter2" }, { "key": "b" }, { "key": "c" }]));
    assert!(appended.ends_with(r#"-> ["(unchanged)", "(unchanged)", {key = "c"}]"#), "{appended}");
    let swapped = shown(json!([{ "key": "b" }, { "key": "hunter2" }, { "key": "c" }]));
    assert!(swapped.ends_with(r#"-> ["(the old element 1)", "(the old element 0)", {key = "c"}]"#), "{swapped}");
}
