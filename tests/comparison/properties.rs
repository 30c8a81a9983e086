//! Properties that hold for any plan. The seed is fixed.

use base64::Engine;
use planparity::parity::{self, Approved, Verdict};
use planparity::plan::{Plan, stored};
use planparity::report::Report;
use planparity::report::changes::Change;
use planparity::rules::Rules;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::{cases, diff, json, key, read};

/// The JSON with the keys of every object, and the lists that have no order, shuffled.
fn shuffled(value: &Value, name: &str, random: &mut fastrand::Rng) -> String {
    let (mut parts, ends): (Vec<_>, _) = match value {
        Value::Object(fields) => {
            (fields.iter().map(|(key, it)| format!("{}:{}", json!(key), shuffled(it, key, random))).collect(), "{}")
        }
        Value::Array(items) => (items.iter().map(|item| shuffled(item, "", random)).collect(), "[]"),
        scalar => return scalar.to_string(),
    };
    let unordered = "resource_changes resource_drift relevant_attributes resources child_modules checks references replace_paths action_invocations";
    if value.is_object() || unordered.split(' ').any(|it| it == name) {
        random.shuffle(&mut parts);
    }
    format!("{}{}{}", &ends[..1], parts.join(","), &ends[1..])
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "\\PC{0,8}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let objects = prop::collection::btree_map("[a-z. ]{1,4}", inner.clone(), 1..4);
        prop_oneof![prop::collection::vec(inner, 1..4).prop_map(Value::from), objects.prop_map(|fields| json!(fields))]
    })
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

fn with_leaf(value: &Value, leaf: Index, new: &str) -> Value {
    let mut value = value.clone();
    **leaf.get_mut(&mut leaves(&mut value)) = new.into();
    value
}

fn change(name: &str, actions: &[&str], before: Value, after: Value, mask: Value) -> Value {
    let end = |input: Value, present: bool| present.then(|| json!({ "id": "1", "input": input }));
    let (before, after) = (end(before, actions != ["create"]), end(after, actions != ["delete"]));
    let change = json!({ "actions": actions, "before": before, "after": after, "after_sensitive": mask });
    json!({ "address": format!("thing.{name}"), "mode": "managed", "change": change })
}

fn plan(changes: Vec<Value>) -> Value {
    json!({ "format_version": "1.2", "planned_values": {}, "resource_changes": changes })
}

const ACTIONS: [&[&str]; 4] = [&["update"], &["create"], &["delete", "create"], &["delete"]];

#[test]
fn a_plan_matches_itself_in_any_order_and_gives_the_same_report_once_stored() {
    let mut random = fastrand::Rng::with_seed(7);
    for case in cases() {
        let [approved, current] = ["approved.json", "current.json"].map(|name| json(case.join(name)));
        let compare = |approved: &Plan, current| {
            Report::new(parity::compare(&[Approved::pending(approved)], current, Rules::built_in(), &key()))
        };
        let (reading, current) = (read(&approved), read(&current));
        let reordered: Vec<_> = (0..3)
            .map(|_| planparity::plan::read(shuffled(&approved, "", &mut random).into(), &key()).unwrap())
            .collect();
        for reordered in &reordered {
            let report = compare(&reading.plan, reordered.into());
            assert!(matches!(report.verdict, Verdict::Match | Verdict::NoChanges), "{case:?}\n{report}");
            assert_eq!(reordered.plan.fingerprint(&key()), reading.plan.fingerprint(&key()));
        }
        let restored: Plan = stored::decode(&stored::encode(&reading.plan)).unwrap();
        assert_eq!(
            compare(&restored, (&current).into()).to_string(),
            compare(&reading.plan, (&current).into()).to_string()
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn changing_either_end_of_any_edited_leaf_denies(value in values(), leaf: Index, action in 0..4_usize, secret: bool, at_start: bool) {
        let version = |from, to| {
            plan(vec![change("a", ACTIONS[action], with_leaf(&value, leaf, from), with_leaf(&value, leaf, to), json!({ "input": secret }))])
        };
        let at_start = ACTIONS[action] == ["delete"] || at_start && ACTIONS[action] != ["create"];
        let (approved, current) = (version("old", "new"), if at_start { version("old ", "new") } else { version("old", "new ") });
        prop_assert_eq!(diff(&approved, &approved).verdict, Verdict::Match);
        prop_assert_eq!(diff(&approved, &current).verdict, Verdict::Mismatch);
    }

    #[test]
    fn a_planted_secret_is_in_no_report_and_no_stored_plan(
        value in values(), leaf: Index, action in 0..4_usize, home in 0..4_usize, spelling in 0..4_usize, in_approved: bool,
        core in "[a-zA-Z]{12}", padding in "[a-z]{0,2}",
    ) {
        let secret = format!("{core}&\"<");
        let copy = match spelling {
            0 => secret.clone(),
            1 => format!("{padding}:{secret}@host"),
            2 => json!({ "password": secret }).to_string().replace('&', "\\u0026").replace('<', "\\u003c"),
            _ => base64::engine::general_purpose::STANDARD.encode(format!("{padding}{secret}")),
        };
        let mut plans = ["one", "two"].map(|name| {
            let end = |end| json!({ "value": with_leaf(&value, leaf, &copy), copy.clone(): [name, end] });
            plan(vec![change(&format!("a[{}]", json!(copy)), ACTIONS[action], end("old"), end("new"), json!({}))])
        });
        let holder = &mut plans[usize::from(!in_approved)];
        let marked = |actions| change("vault", actions, secret.clone().into(), secret.clone().into(), json!({ "input": true }));
        match home {
            0 | 1 => holder["resource_changes"].as_array_mut().unwrap().push(marked([&["no-op"], &["create"]][home])),
            2 => holder["output_changes"] = json!({ "key": { "actions": ["no-op"], "before": secret, "after": secret, "after_sensitive": true } }),
            _ => {
                holder["variables"] = json!({ "key": { "value": { "inner": [secret] } } });
                holder["configuration"] = json!({ "root_module": { "variables": { "key": { "sensitive": true } } } });
            }
        }
        let (report, own) = (diff(&plans[0], &plans[1]), read(&plans[usize::from(!in_approved)]).plan);
        prop_assert_eq!(report.verdict, Verdict::Mismatch);
        let changes: Vec<_> = own.effects.iter().map(|effect| Change::new(&own, effect)).collect();
        let stored = String::from_utf8_lossy(&stored::encode(&own)).into_owned();
        let shown = format!("{report}{}{}{changes:?}{stored}", report.markdown(), json!(report));
        prop_assert!(!shown.contains(&core) && !shown.contains(&copy), "{}", shown);
    }
}
