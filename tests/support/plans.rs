//! Plans of `terraform_data` resources, in the form that OpenTofu gives them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Each resource's name and `input`.
pub type Resources = BTreeMap<String, String>;

/// `"a=1 b=2"`.
pub fn resources(text: &str) -> Resources {
    text.split_whitespace()
        .map(|pair| pair.split_once('=').unwrap())
        .map(|(name, input)| (name.into(), input.into()))
        .collect()
}

/// The plan that takes `state` to `code`. An input of `?` is not known until the apply.
pub fn plan(state: &str, code: &str) -> Value {
    plan_between(&resources(state), &resources(code))
}

pub fn plan_between(state: &Resources, code: &Resources) -> Value {
    let object = |name: &str, input: &String| json!({ "id": format!("id-{name}"), "input": input, "output": input, "triggers_replace": null });
    let resource = |name: &str, rest: Value| {
        let mut entry = json!({ "address": format!("terraform_data.{name}"), "mode": "managed", "type": "terraform_data", "name": name });
        entry.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
        entry
    };
    let mut changes = Vec::new();
    for name in state.keys().chain(code.keys().filter(|name| !state.contains_key(*name))) {
        let before = state.get(name).map(|input| object(name, input));
        let (action, mut after, mut unknown) = match (state.get(name), code.get(name)) {
            (old, new) if old == new => ("no-op", json!(before), json!({})),
            (_, None) => ("delete", Value::Null, json!({})),
            (None, Some(new)) => {
                ("create", json!({ "input": new, "triggers_replace": null }), json!({ "id": true, "output": true }))
            }
            (_, Some(new)) => (
                "update",
                json!({ "id": format!("id-{name}"), "input": new, "triggers_replace": null }),
                json!({ "output": true }),
            ),
        };
        if after["input"] == "?" {
            after.as_object_mut().unwrap().remove("input");
            unknown["input"] = true.into();
        }
        let change = json!({ "actions": [action], "before": before, "after": after, "after_unknown": unknown, "before_sensitive": {}, "after_sensitive": {} });
        changes.push(resource(name, json!({ "provider_name": "terraform.io/builtin/terraform", "change": change })));
    }
    let prior = state
        .iter()
        .map(|(name, input)| resource(name, json!({ "values": object(name, input), "sensitive_values": {} })));
    let configured = code.iter().map(|(name, input)| {
        let expression = if input == "?" { json!({}) } else { json!({ "constant_value": input }) };
        resource(name, json!({ "provider_config_key": "terraform", "expressions": { "input": expression } }))
    });
    json!({
        "format_version": "1.2", "terraform_version": "1.11.0", "planned_values": {}, "resource_changes": changes,
        "prior_state": { "values": { "root_module": { "resources": prior.collect::<Vec<_>>() } } },
        "configuration": {
            "provider_config": { "terraform": { "name": "terraform", "full_name": "terraform.io/builtin/terraform" } },
            "root_module": { "resources": configured.collect::<Vec<_>>() },
        },
        "timestamp": format!("2030-01-01T00:00:00.{}Z", fastrand::u32(..)), "errored": false,
    })
}

/// Adds an update that changes only the layout of a policy document, as a provider's perpetual diff does.
pub fn with_phantom(mut plan: Value) -> Value {
    let values = |policy: &str| json!({ "id": "p", "policy": policy });
    let change = json!({ "actions": ["update"], "before": values("{\"a\":1}"), "after": values("{ \"a\": 1 }"), "after_unknown": {} });
    let phantom = json!({
        "address": "aws_iam_policy.p", "mode": "managed", "type": "aws_iam_policy", "name": "p",
        "provider_name": "registry.opentofu.org/hashicorp/aws", "change": change,
    });
    plan["resource_changes"].as_array_mut().unwrap().push(phantom);
    plan
}

/// Adds the drift that a refresh finds when someone has changed `written` into `actual` by hand.
pub fn with_drift(mut plan: Value, written: &Resources, actual: &Resources) -> Value {
    let object = |name: &str, input: &String| json!({ "id": format!("id-{name}"), "input": input, "output": input, "triggers_replace": null });
    let drift = |(name, input): (&String, &String)| {
        let after = actual.get(name).map(|input| object(name, input));
        let action = if after.is_some() { "update" } else { "delete" };
        json!({
            "address": format!("terraform_data.{name}"), "mode": "managed", "type": "terraform_data", "name": name,
            "provider_name": "terraform.io/builtin/terraform",
            "change": { "actions": [action], "before": object(name, input), "after": after },
        })
    };
    plan["resource_drift"] =
        written.iter().filter(|(name, input)| actual.get(*name) != Some(input)).map(drift).collect();
    plan
}

/// A file of the labelled pairs.
pub fn pair(name: &str, side: &str) -> String {
    std::fs::read_to_string(pair_path(name, side)).unwrap()
}

pub fn pair_path(name: &str, side: &str) -> String {
    format!("{}/tests/data/pairs/{name}/{side}.json", env!("CARGO_MANIFEST_DIR"))
}

pub fn pair_names() -> Vec<String> {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/pairs")).unwrap().flatten();
    let mut names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
