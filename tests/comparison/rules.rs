//! Sentences of the rules that no labelled pair shows, each with its mirror image.

use planparity::parity::Verdict::{self, Match, Mismatch, NoChanges, Remainder};
use planparity::parity::{Approved, BlindSpot, blind_spots, compare};
use planparity::rules::Rules;
use serde_json::{Value, json};

use crate::{diff, diff_under, key, pair, read};

/// A plan with one resource. `"?"` in `after` is unknown.
pub fn one(type_name: &str, actions: &[&str], before: Value, mut after: Value, expressions: Value) -> Value {
    fn unknowns(value: &mut Value) -> Value {
        match value {
            Value::Object(fields) => fields.iter_mut().map(|(key, field)| (key.clone(), unknowns(field))).collect(),
            Value::Array(items) => items.iter_mut().map(unknowns).collect(),
            _ if *value == "?" => std::mem::take(value).is_string().into(),
            _ => false.into(),
        }
    }
    let (address, mask) = (format!("{type_name}.it"), unknowns(&mut after));
    let change = json!({ "actions": actions, "before": before, "after": after, "after_unknown": mask });
    let resource = json!({ "address": address, "provider_config_key": "aws", "expressions": expressions });
    json!({
        "format_version": "1.2", "planned_values": {},
        "resource_changes": [{ "address": address, "mode": "managed", "provider_name": "hashicorp/aws", "change": change }],
        "configuration": { "provider_config": { "aws": { "name": "aws", "full_name": "hashicorp/aws" } }, "root_module": { "resources": [resource] } },
    })
}

pub fn update(type_name: &str, before: Value, after: Value) -> Value {
    one(type_name, &["update"], before, after, json!({}))
}

/// Each attribute is configured, by an expression that the JSON doesn't show.
fn create(type_name: &str, after: Value) -> Value {
    let expressions = after.as_object().unwrap().keys().map(|name| (name.clone(), json!({}))).collect();
    one(type_name, &["create"], Value::Null, after, expressions)
}

pub fn with(mut plan: Value, pointer: &str, value: Value) -> Value {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    plan.pointer_mut(parent).unwrap()[name] = value;
    plan
}

#[track_caller]
fn assert_verdict(approved: &Value, current: &Value, verdict: Verdict) {
    let report = diff(approved, current);
    assert_eq!(report.verdict, verdict, "{report}");
}

#[test]
fn what_the_program_does_not_know_is_an_effect_and_an_open_is_none() {
    let [_, idle] = pair("already-applied");
    for (pointer, one, other) in [
        ("/teleports", json!([1]), json!([2])),
        ("/resource_changes/0/change/teleport", json!(1), json!(2)),
        ("/resource_changes/0/change/actions", json!(["teleport"]), json!(["vanish"])),
        ("/resource_changes/0/mode", json!("quantum"), json!("managed")),
    ] {
        let novel = with(idle.clone(), pointer, one);
        assert_verdict(&novel, &novel, Match);
        assert_verdict(&with(idle.clone(), pointer, other), &novel, Mismatch);
    }
    assert_verdict(&idle, &with(idle.clone(), "/resource_changes/0/change/actions", json!(["open"])), NoChanges);
}

#[test]
fn the_scalars_of_the_element_being_edited_count_and_its_neighbours_do_not() {
    let rules = |edited: &str, other: &str| {
        let end = |port| json!({ "rule": [{ "cidrs": [edited], "port": port }, { "cidrs": [other], "port": 1 }] });
        update("firewall", end(80), end(22))
    };
    assert_verdict(&rules("10.0.0.0/8", "a"), &rules("10.0.0.0/8", "b"), Match);
    assert_verdict(&rules("10.0.0.0/8", "a"), &rules("0.0.0.0/0", "a"), Mismatch);
}

#[test]
fn an_untouched_attribute_counts_only_if_its_code_differs_too() {
    let plan = |size, written| {
        one(
            "db",
            &["update"],
            json!({ "size": size, "v": 1 }),
            json!({ "size": size, "v": 2 }),
            json!({ "size": { "constant_value": written } }),
        )
    };
    assert_verdict(&plan(1, 1), &plan(2, 1), Match);
    assert_verdict(&plan(1, 1), &plan(1, 2), Match);
    assert_verdict(&plan(1, 1), &plan(2, 2), Mismatch);
}

#[test]
fn an_autoscaled_attribute_counts_once_a_plan_edits_it() {
    let scale = |from, to| update("aws_ecs_service", json!({ "desired_count": from }), json!({ "desired_count": to }));
    assert_verdict(&scale(2, 3), &scale(10, 3), Mismatch);
}

#[test]
fn only_named_attributes_are_documents_and_secret_ones_still_are() {
    let (tight, loose) = (r#"{"a":1,"b":2}"#, "{\"b\": 2, \"a\": 1}\n");
    for (name, verdict) in [("container_definitions", Match), ("family", Mismatch)] {
        let task = |text: &str| create("aws_ecs_task_definition", json!({ name: text }));
        let secret = |text| with(task(text), "/resource_changes/0/change/after_sensitive", json!({ name: true }));
        assert_verdict(&task(tight), &task(loose), verdict);
        assert_verdict(&secret(tight), &task(loose), verdict);
        assert_verdict(&secret(tight), &secret(r#"{"a":1,"b":3}"#), Mismatch);
    }
}

#[test]
fn a_local_path_is_free_only_beside_an_equal_known_hash() {
    let function =
        |file: &str, hash: &str| create("aws_lambda_function", json!({ "filename": file, "source_code_hash": hash }));
    assert_verdict(&function("/a/f.zip", "h1"), &function("/b/f.zip", "h1"), Match);
    assert_verdict(&function("/a/f.zip", "?"), &function("/b/f.zip", "?"), Mismatch);
    assert!(diff(&function("f.zip", "h1"), &function("f.zip", "h2")).to_string().contains("An archive's hash differs"));
}

fn kinds(spots: &[BlindSpot]) -> Vec<(&str, &str)> {
    spots.iter().map(|spot| (spot.path.as_str(), spot.kind.as_str())).collect()
}

#[test]
fn an_update_of_a_local_path_is_real_and_another_path_is_a_blind_spot() {
    let repointed = |to: &str| {
        let end = |file: &str| json!({ "filename": file, "source_code_hash": "h1" });
        one(
            "aws_lambda_function",
            &["update"],
            end("old.zip"),
            end(to),
            json!({ "filename": {}, "source_code_hash": {} }),
        )
    };
    assert_verdict(&pair("already-applied")[1], &repointed("/a/f.zip"), Mismatch);
    assert_eq!(kinds(&diff(&repointed("/a/f.zip"), &repointed("/a/f.zip")).blind_spots), []);
    let elsewhere = diff(&repointed("/a/f.zip"), &repointed("/b/f.zip"));
    assert_eq!(elsewhere.verdict, Match);
    assert_eq!(kinds(&elsewhere.blind_spots), [("filename", "local_path")]);
}

#[test]
fn an_edit_that_the_code_makes_is_never_bookkeeping() {
    let rule = "[[rule]]\ntype = 'thing'\npath = 'revision'\nequivalence = 'bookkeeping'\nreason = 'r'";
    let verdict = |expressions| {
        let current = one("thing", &["update"], json!({ "revision": 1 }), json!({ "revision": 2 }), expressions);
        diff_under(rule, &pair("already-applied")[1], &current).verdict
    };
    assert_eq!(verdict(json!({})), Match);
    assert_eq!(verdict(json!({ "revision": { "constant_value": 2 } })), Mismatch);
}

#[test]
fn a_phantom_is_a_blind_spot_and_uses_no_approval() {
    let reformatted = update("aws_iam_policy", json!({ "policy": "{\"a\":1}" }), json!({ "policy": "{ \"a\": 1 }" }));
    let secret = with(reformatted.clone(), "/resource_changes/0/change/after_sensitive", json!({ "policy": true }));
    for reading in [read(&reformatted), read(&secret)] {
        let plan = &reading.plan;
        assert_eq!(kinds(&blind_spots(plan, &plan.effects)), [("", "phantom")]);
        let comparison = compare(&[Approved::pending(plan)], (&reading).into(), Rules::built_in(), &key());
        assert_eq!(kinds(&comparison.blind_spots), [("", "phantom")]);
        assert!(comparison.verdict == Match && comparison.has_phantom && !comparison.usage[0].appears);
    }
}

#[test]
fn of_a_role_only_the_account_counts_and_default_tags_only_where_they_are_unknown() {
    let plan = |tags_all: Value, settings| {
        let resource = one("aws_vpc", &["create"], Value::Null, json!({ "tags_all": tags_all }), json!({}));
        with(resource, "/configuration/provider_config/aws/expressions", settings)
    };
    let role = |arn: &str| {
        plan(json!({}), json!({ "assume_role": [{ "role_arn": { "constant_value": format!("arn:aws:iam::{arn}") } }] }))
    };
    assert_verdict(&role("111111111111:role/plan"), &role("111111111111:role/apply"), Match);
    assert_verdict(&role("111111111111:role/plan"), &role("222222222222:role/plan"), Mismatch);
    let tagged =
        |tags_all, run| plan(tags_all, json!({ "default_tags": [{ "tags": { "constant_value": { "run": run } } }] }));
    assert_verdict(&tagged(json!({}), 1), &tagged(json!({}), 2), Match);
    assert_verdict(&tagged(json!("?"), 1), &tagged(json!("?"), 2), Mismatch);
}

#[test]
fn a_resource_that_left_the_configuration_answers_to_every_alias() {
    let plan = |region: &str| {
        let delete = with(
            one("aws_vpc", &["delete"], json!({ "id": "1" }), Value::Null, json!({})),
            "/configuration/root_module",
            json!({}),
        );
        let alias = json!({ "name": "aws", "alias": "west", "full_name": "hashicorp/aws", "expressions": { "region": { "constant_value": region } } });
        with(delete, "/configuration/provider_config/aws.west", alias)
    };
    assert_eq!(diff(&plan("us-west-1"), &plan("us-west-2")).differences[0].address, "provider.aws.west");
}

#[test]
fn the_deposed_half_of_a_replacement_must_be_the_approved_object() {
    let approved =
        one("server", &["create", "delete"], json!({ "id": "old", "v": 1 }), json!({ "id": "?", "v": 2 }), json!({}));
    let retry = |id: &str| {
        let new = json!({ "id": "new", "v": 2 });
        let mut plan = one("server", &["no-op"], new.clone(), new, json!({}));
        let delete = one("server", &["delete"], json!({ "id": id, "v": 1 }), Value::Null, json!({}));
        plan["resource_changes"].as_array_mut().unwrap().push(with(
            delete["resource_changes"][0].clone(),
            "/deposed",
            json!("00ab"),
        ));
        plan
    };
    assert_verdict(&approved, &retry("old"), Remainder);
    assert_verdict(&approved, &retry("older"), Mismatch);
}

#[test]
fn a_remainder_must_be_against_the_same_state() {
    let [approved, current] = pair("retry-after-partial-apply");
    let unchanged = |id: &str| {
        one("vpc", &["no-op"], json!({ "id": id }), json!({ "id": id }), json!({}))["resource_changes"][0].clone()
    };
    let beside = |mut plan: Value, id| {
        plan["resource_changes"].as_array_mut().unwrap().push(unchanged(id));
        plan
    };
    assert_verdict(&beside(approved.clone(), "staging"), &beside(current.clone(), "staging"), Remainder);
    assert_verdict(&beside(approved, "staging"), &beside(current, "production"), Mismatch);
}

#[test]
fn a_users_rule_reaches_keys_with_dots_but_never_hides_an_action() {
    let rule = "[[rule]]\ntype = 'kubernetes_*'\npath = 'metadata[*].labels[\"example.com/run\"]'\nequivalence = 'ignore'\nreason = 'r'";
    let labelled = |key: &str, run| {
        let end = |run| json!({ "metadata": [{ "labels": { key: run } }] });
        update("kubernetes_service", end(1), end(run))
    };
    let verdict = |approved: &Value, current: &Value| diff_under(rule, approved, current).verdict;
    assert_eq!(verdict(&labelled("example.com/run", 2), &labelled("example.com/run", 3)), Match);
    assert_eq!(verdict(&labelled("example.com/app", 2), &labelled("example.com/app", 3)), Mismatch);
    assert_eq!(verdict(&pair("already-applied")[1], &labelled("example.com/run", 3)), Mismatch);
    let replaced =
        with(labelled("example.com/run", 2), "/resource_changes/0/change/actions", json!(["delete", "create"]));
    assert_eq!(verdict(&labelled("example.com/run", 2), &replaced), Mismatch);
}

#[test]
fn long_values_are_explained_by_line_or_by_structure() {
    let detail = |a: String, b: String| {
        diff(&create("thing", json!({ "v": a })), &create("thing", json!({ "v": b }))).differences[0].detail.join("\n")
    };
    let script = |port: &str| format!("#!/bin/sh\nset -e\ncd /srv\nserve --port {port}\necho done\n");
    assert_eq!(
        detail(script("80"), script("80\u{200b} ")),
        "  cd /srv\n- serve --port 80\n+ serve --port 80\\u{200b}\\u{20}\n  echo done"
    );
    let document = |image: &str| json!([{ "name": "a container with a long enough name", "image": image }]).to_string();
    assert_eq!(detail(document("v1"), document("v2")), "- [0].image = \"v1\"\n+ [0].image = \"v2\"");
    let yaml = |size: u8| format!("db:\n  engine: postgres\n  size: {size}\n");
    assert_eq!(detail(yaml(1), yaml(2)), "- db.size = 1\n+ db.size = 2");
}

#[test]
fn long_addresses_and_paths_are_shortened_and_stay_apart() {
    let key = |middle: u8| format!("{0}{middle}{0}", "é".repeat(2000));
    let plan = |value: u8| {
        let mut plan = create("thing", json!({ "map": { key(1): { "a": value }, key(2): { "a": value } } }));
        let instance =
            |at| with(plan["resource_changes"][0].clone(), "/address", format!("thing.it[{:?}]", key(at)).into());
        plan["resource_changes"] = json!([instance(1), instance(2)]);
        plan
    };
    let differences = diff(&plan(1), &plan(2)).differences;
    assert_eq!(differences.len(), 4);
    for name in differences.iter().flat_map(|it| [&it.address, &it.path]) {
        assert!(name.len() < 300 && name.contains("é…é") && name.contains("(shortened, "), "{name}");
    }
}

#[test]
fn a_source_that_moves_to_a_sibling_block_is_another_source() {
    let host = json!({ "host": { "references": ["thing.h.id", "thing.h"] } });
    let rules = |blocks: [(u8, Value); 2], value: &Value| {
        let written = blocks.map(|(port, nested)| json!({ "port": { "constant_value": port }, "match": nested }));
        let values = [0, 1].map(|port| json!({ "port": port, "match": value }));
        one("thing", &["create"], Value::Null, json!({ "rule": values }), json!({ "rule": written }))
    };
    let unknown = json!({ "host": "?" });
    for (empty, set, value) in
        [(json!({}), host.clone(), unknown.clone()), (json!([{}]), json!([host]), json!([unknown]))]
    {
        let approved = rules([(0, empty.clone()), (1, set.clone())], &value);
        let reordered = rules([(1, set.clone()), (0, empty.clone())], &value);
        assert_verdict(&approved, &with(reordered, "/variables", json!({ "unused": { "value": 1 } })), Match);
        assert_verdict(&approved, &rules([(0, set), (1, empty)], &value), Mismatch);
    }
}

#[test]
fn each_block_of_a_kind_answers_for_its_own_sources() {
    let reference = |name: &str| json!({ "references": [format!("thing.{name}.id"), format!("thing.{name}")] });
    let rules = |targets: [&str; 3], nested: Value| {
        let block =
            |(port, target): (usize, &&str)| json!({ "port": { "constant_value": port }, "target": reference(target) });
        let mut blocks: Vec<_> = targets.iter().enumerate().map(block).collect();
        blocks[2]["match"] = nested;
        let values = (0..3).map(|port| json!({ "port": port, "target": "?", "arn": "?", "match": { "host": "?" } }));
        one("thing", &["create"], Value::Null, json!({ "rule": values.collect::<Vec<_>>() }), json!({ "rule": blocks }))
    };
    let approved = rules(["a", "b", "c"], json!({ "host": reference("h") }));
    let unrelated = with(approved.clone(), "/variables", json!({ "unused": { "value": 1 } }));
    assert_verdict(&approved, &unrelated, Match);
    assert_verdict(&approved, &rules(["a", "c", "b"], json!({ "host": reference("h") })), Mismatch);
    assert_verdict(&approved, &rules(["a", "b", "c"], json!({ "host": reference("other") })), Mismatch);
    let spots: Vec<_> = diff(&approved, &approved).blind_spots.into_iter().map(|spot| spot.path).collect();
    assert!(spots.contains(&"rule[0].target".into()) && !spots.iter().any(|path| path.ends_with("arn")), "{spots:?}");
}
