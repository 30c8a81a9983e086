//! Plans that grow in other ways than by more resources. `terraform_data` has no blocks, so these are written as JSON.

use serde_json::{Value, json};

use crate::commands::diff_once;
use crate::inputs::{Pair, cache};
use crate::{in_turns, table};

fn each<T: FromIterator<Item>, Item>(count: usize, item: impl Fn(usize) -> Item) -> T {
    (0..count).map(item).collect()
}

fn plan(changes: Vec<Value>, resources: Vec<Value>) -> Value {
    let configuration = json!({ "root_module": { "resources": resources } });
    json!({ "format_version": "1.2", "planned_values": {}, "resource_changes": changes, "configuration": configuration })
}

fn create(address: &str, after: Value, unknown: Value) -> Value {
    let change = json!({ "actions": ["create"], "after": after, "after_unknown": unknown });
    json!({ "address": address, "mode": "managed", "provider_name": "hashicorp/aws", "change": change })
}

fn declared(address: &str, expressions: Value) -> Value {
    json!({ "address": address, "provider_config_key": address, "expressions": expressions })
}

fn reads(targets: std::ops::Range<usize>) -> Value {
    json!({ "references": targets.map(|at| format!("target.t{at}.id")).collect::<Vec<_>>() })
}

fn blocks(count: usize, value: &str) -> Value {
    let (after, unknown): (Value, Value) = (
        each(count, |at| json!({ "name": format!("r{at}"), "port": value })),
        each(count, |_| json!({ "arn": true, "target": true })),
    );
    let block = |at| json!({ "name": { "constant_value": format!("r{at}") }, "port": {}, "target": reads(at..at + 1) });
    let rules = declared("thing.it", json!({ "rule": each::<Value, _>(count, block) }));
    plan(vec![create("thing.it", json!({ "rule": after }), json!({ "rule": unknown }))], vec![rules])
}

fn map(count: usize, value: &str) -> Value {
    let after: Value = each(count, |at| (format!("k{at}"), value));
    plan(
        vec![create("thing.it", json!({ "map": after }), json!({}))],
        vec![declared("thing.it", json!({ "map": reads(0..count) }))],
    )
}

fn instances(count: usize, value: &str) -> Value {
    let instance = |at| create(&format!("thing.it[{at}]"), json!({ "port": value }), json!({ "target": true }));
    plan(
        each(count, instance),
        vec![declared("thing.it", json!({ "port": { "constant_value": value }, "target": reads(0..count) }))],
    )
}

fn variables(count: usize, value: &str) -> Value {
    let through_local = |at| declared(&format!("thing.r{at}"), json!({ "port": { "references": ["local.port"] } }));
    let mut plan = plan(
        each(count, |at| create(&format!("thing.r{at}"), json!({ "port": value }), json!({}))),
        each(count, through_local),
    );
    plan["variables"] = each(count, |at| (format!("v{at}"), json!({ "value": value })));
    plan
}

fn one_expression(count: usize, value: &str) -> Value {
    let references: Value =
        each(2 * count, |at| if at < count { format!("var.v{at}") } else { format!("{value}.t{at}.id") });
    let resource = declared("thing.it", json!({ "target": { "references": references } }));
    let mut plan = plan(vec![create("thing.it", json!({}), json!({ "target": true }))], vec![resource]);
    plan["variables"] = each(count, |at| (format!("v{at}"), json!({ "value": value })));
    plan
}

fn attributes(count: usize, value: &str) -> Value {
    each(count, |at| (format!("a{at}"), value))
}

fn long_map_key(count: usize, value: &str) -> Value {
    let after = json!({ "map": { "k".repeat(count): attributes(count, value) } });
    plan(vec![create("thing.it", after, json!({}))], vec![])
}

fn long_instance_key(count: usize, value: &str) -> Value {
    let address = format!("thing.it[\"{}\"]", "k".repeat(count));
    plan(vec![create(&address, attributes(count, value), json!({}))], vec![])
}

/// Each resource has a secret that starts with `prefix`, and a plain string to search for all of them.
fn secrets(count: usize, value: &str, prefix: &str) -> Value {
    let instance = |at: usize| {
        let mut random = fastrand::Rng::with_seed(at as u64);
        let mut text = |length| std::iter::repeat_with(|| random.alphanumeric()).take(length).collect::<String>();
        let after = json!({ "password": format!("{prefix}{}", text(16 + at % 32)), "note": text(128), "port": value });
        let mut change = create(&format!("thing.it[{at}]"), after, json!({}));
        change["change"]["after_sensitive"] = json!({ "password": true });
        change
    };
    plan(each(count, instance), vec![declared("thing.it", json!({ "password": {}, "note": {}, "port": {} }))])
}

pub async fn run() {
    table("From 2,000 to 20,000 | Time when they match | When all differ");
    for (name, shape) in [
        ("Blocks in one resource", blocks as fn(usize, &str) -> Value),
        ("Keys of a map, and references that it reads", map),
        ("Instances, and references that each reads", instances),
        ("Resources, and variables that their local may read", variables),
        ("Variables and objects that one unknown value reads", one_expression),
        ("Characters of a map's key, and attributes below it", long_map_key),
        ("Characters of an instance's key, and its attributes", long_instance_key),
        ("Secrets", |count, value| secrets(count, value, "")),
        ("Secrets with one prefix", |count, value| secrets(count, value, "postgres://app:")),
    ] {
        let mut growth = Vec::new();
        for current in ["a", "b"] {
            let pairs = [2000, 20_000].map(|count| {
                let [approved, current_file] = ["a", current].map(|value| {
                    let file = cache(&format!("shape-{count}-{value}"));
                    std::fs::write(&file, shape(count, value).to_string()).unwrap();
                    file
                });
                Pair { name: name.to_owned(), approved, current: current_file, matches: current == "a" }
            });
            let [small, large] = in_turns(&pairs, async |pair| diff_once(pair, "json").await).await;
            growth.push(format!("{:.1}x", large / small));
        }
        println!("| {name} | {} |", growth.join(" | "));
    }
}
