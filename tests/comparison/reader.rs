//! Files as people save them, and files that only look like plans.

use planparity::plan::{self, ReadError};
use planparity::value::ParseError;
use serde_json::{Value, json};

use crate::rules::with;
use crate::{data, json, key, pair};

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let [mut plan, _] = pair("secret-escaped-and-encoded");
    plan["resource_changes"][0]["change"]["before"]["description"] = "Zürich 🚀".into();
    let (clean, pretty) = (plan.to_string(), format!("{plan:#}\n").replace('\n', "\r\n"));
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{pretty}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let escaped = clean.replace('ü', "\\u00fc").replace('🚀', "\\ud83d\\ude80").replace('/', "\\/");
    let read = |bytes: Vec<u8>| plan::read(bytes.into(), &key()).unwrap().plan;
    for saved in [
        format!("\u{feff}{clean}").into(),
        pretty.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        escaped.into(),
    ] {
        assert_eq!(read(saved), read(clean.clone().into()));
    }
}

#[test]
fn each_look_alike_is_named_with_its_remedy() {
    use ReadError::*;
    let plan = pair("already-applied")[1].to_string();
    let stream = r#"{"@level":"info","@message":"OpenTofu 1.11.5","@module":"tofu.ui","type":"version"}"#;
    for (text, expected, remedy) in [
        (format!("{stream}\n{stream}\n"), LogStream, "-out=tfplan"),
        (r#"{"format_version":"1.0"}"#.into(), ShownState, "show -json tfplan"),
        (r#"{"format_version":"1.0","terraform_version":"1.9.0","values":{}}"#.into(), ShownState, "show -json tfplan"),
        (r#"{"version":4,"serial":3,"lineage":"a","resources":[]}"#.into(), RawState, "show -json tfplan"),
        ("PK\x03\x04tfplan".into(), Binary, "show -json FILE"),
        (
            r#"{"serial":1,"meta":{},"encrypted_data":"AA==","encryption_version":"v0"}"#.into(),
            Encrypted,
            "tofu show -json",
        ),
        (r#"{"remote_plan_format":1,"run_id":"run-1","hostname":"h"}"#.into(), RemotePointer, "show -json FILE"),
        (r#"{"plan_format_version":"1.1","resource_changes":[],"provider_schemas":{}}"#.into(), Redacted, "unredacted"),
        ("\x1b[1mNo changes.\x1b[0m Your infrastructure matches the configuration.".into(), Text, "show -json"),
        ("╷\n│ Error: Failed to read the given file\n╵".into(), Text, "exit status"),
        (" \r\n".into(), Empty, "exit status"),
        (format!("Warning: deprecated\n{plan}"), MixedOutput, "2>&1"),
        (format!("{plan}\nWarning: deprecated"), MixedOutput, "2>&1"),
        (
            format!("[command]/runner/terraform-bin show -json tfplan\n{plan}"),
            ActionWrapper,
            "terraform_wrapper: false",
        ),
        (format!("{plan}\n::debug::stdout: {plan}"), ActionWrapper, "terraform_wrapper: false"),
        (format!("14:30:56.137 STDOUT terraform: {plan}"), TerragruntLog, "FORWARD_STDOUT"),
        (r#"{"time":"t","level":"info","msg":"x"}"#.into(), TerragruntLog, "FORWARD_STDOUT"),
        (format!("{plan}\n{plan}\n"), Several, "--json-out-dir"),
        (plan[..plan.len() / 2].into(), Truncated, "show -json"),
        (plan.chars().flat_map(|it| [it, '\0']).collect(), Encoding, "UTF-8"),
        ("{}".into(), NotAPlan, "show -json"),
        ("[]".into(), NotAPlan, "show -json"),
        (r#"{"format_version":"1.2","planned_values":null,"resource_changes":[]}"#.into(), NotAPlan, "show -json"),
        (r#"{"format_version":"2.0","planned_values":{}}"#.into(), Version, "Upgrade"),
    ] {
        let error = plan::read(text.clone().into(), &key()).err().unwrap_or_else(|| panic!("{text} was read"));
        assert_eq!(error, expected, "{text}");
        assert!(error.to_string().contains(remedy), "{error}");
    }
}

#[test]
fn a_plan_that_could_be_read_two_ways_is_refused() {
    let [mut plan, _] = pair("same-plan-twice");
    let hidden = plan.to_string().replacen("\"timestamp\"", "\"resource_changes\":[],\"timestamp\"", 1);
    assert!(matches!(plan::read(hidden.into(), &key()), Err(ReadError::Malformed { .. })));
    let changes = plan["resource_changes"].as_array_mut().unwrap();
    changes.extend(changes.clone());
    assert!(matches!(plan::read(plan.to_string().into(), &key()), Err(ReadError::Inconsistent(_))));
}

fn refusal(plan: &Value) -> Option<ReadError> {
    plan::read(plan.to_string().into(), &key()).err()
}

#[test]
fn a_real_plan_is_refused_once_a_change_is_dropped_from_it() {
    let mut dropped = 0;
    for case in std::fs::read_dir(data("pairs")).unwrap() {
        let plan = json(case.unwrap().path().join("current.json"));
        let changes = plan["resource_changes"].as_array().cloned().unwrap_or_default();
        for (index, entry) in changes.iter().enumerate() {
            let change = &entry["change"];
            let shows_elsewhere = match change["actions"][0].as_str().unwrap() {
                "no-op" | "forget" => false,
                "read" if entry["action_reason"] == "read_because_check_nested" => false,
                "update" => change["before"] != change["after"],
                "delete" if change["after"].is_null() => plan["complete"] == true && changes.len() > 1,
                _ => true,
            };
            if shows_elsewhere {
                let mut edited = plan.clone();
                edited["resource_changes"].as_array_mut().unwrap().remove(index);
                assert_eq!(refusal(&edited), Some(ReadError::DroppedChanges("resource_changes")), "{entry}");
                dropped += 1;
            }
        }
    }
    assert!(dropped > 100);
}

#[test]
fn a_list_of_changes_may_be_missing_only_if_nothing_changes() {
    let [changing, idle] = pair("already-applied");
    for nothing in [Value::Null, json!([])] {
        let without = |plan: &Value| with(plan.clone(), "/resource_changes", nothing.clone());
        assert!(refusal(&without(&changing)).unwrap().to_string().contains("without filtering it"));
        assert_eq!(refusal(&without(&idle)), None);
    }
    let mut with_output = idle;
    with_output["planned_values"]["outputs"] = json!({ "unlisted": { "sensitive": false, "value": 1 } });
    assert_eq!(refusal(&with_output), Some(ReadError::DroppedChanges("output_changes")));
}

#[test]
fn a_small_plan_cannot_grow_huge_through_its_masks() {
    let [mut plan, _] = pair("same-plan-twice");
    let deep = (0..90).fold(serde_json::json!(vec![true; 20_000]), |inner, _| serde_json::json!([inner]));
    plan["resource_changes"][0]["change"]["after_sensitive"] = deep;
    let error = plan::read(plan.to_string().into(), &key()).err().unwrap();
    assert!(error.to_string().contains("more values than the limit"), "{error}");
}

#[test]
fn a_long_key_cannot_be_repeated_without_limit() {
    let long = "k".repeat(1 << 20);
    let many = |value: Value| (0..4000).map(|at| (format!("a{at}"), value.clone())).collect::<Value>();
    let plan = |address: &str, change: Value, resource: Value| {
        let entry =
            json!({ "address": address, "mode": "managed", "change": with(change, "/actions", json!(["create"])) });
        let module = json!({ "resources": [with(resource, "/address", json!("thing.it"))] });
        let root = json!({ "module_calls": { "m": { "module": module } } });
        json!({ "format_version": "1.2", "planned_values": {}, "resource_changes": [entry], "configuration": { "root_module": root } })
    };
    let references = many(json!({ "references": ["thing.other.id"] }));
    for plan in [
        plan("thing.it", json!({ "after": { &long: many(json!(1)) } }), json!({})),
        plan("thing.it", json!({ "after_sensitive": { &long[..1 << 17]: many(json!(true)) } }), json!({})),
        plan(&format!("thing.it[{long:?}]"), json!({ "after": many(json!(1)) }), json!({})),
        plan(&format!("module.m[{long:?}].thing.it"), json!({}), json!({ "expressions": references })),
    ] {
        assert_eq!(refusal(&plan), Some(ReadError::Value(ParseError::TooRepetitive)));
    }
}
