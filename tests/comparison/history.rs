//! What one plan shows about the applies before it.

use planparity::parity::Undone::{self, No, Possibly, Yes};
use serde_json::{Value, json};

use crate::rules::{one, update, with};
use crate::{key, pair, read};

fn undone(approved: &Value, current: &Value) -> Undone {
    planparity::parity::undone(&read(approved).plan, &read(current), &key())
}

/// The plan, after a refresh that changed its resource from `written` to the plan's `before`.
fn drifted_from(written: Value, plan: &Value) -> Value {
    let mut drift = plan["resource_changes"][0].clone();
    let refreshed = drift["change"]["before"].take();
    let action = if refreshed.is_null() { "delete" } else { "update" };
    drift["change"] = json!({ "actions": [action], "before": written, "after": refreshed });
    with(plan.clone(), "/resource_drift", json!([drift]))
}

fn server(id: &str, size: u8) -> Value {
    json!({ "id": id, "size": size, "note": "n" })
}

#[test]
fn a_create_is_undone_when_its_object_was_deleted() {
    let create = one("server", &["create"], Value::Null, server("?", 2), json!({ "size": { "constant_value": 2 } }));
    let again = drifted_from(server("1", 2), &create);
    assert_eq!(undone(&create, &create), No);
    assert_eq!(undone(&create, &again), Yes);
    assert_eq!(undone(&again, &again), Possibly);
    assert_eq!(undone(&create, &drifted_from(server("1", 3), &create)), No);
    assert_eq!(undone(&create, &drifted_from(server("1", 2), &update("server", server("1", 9), server("1", 2)))), No);
}

#[test]
fn an_update_is_undone_when_its_values_were_set_back() {
    let resize = update("server", server("1", 1), server("1", 2));
    let again = drifted_from(server("1", 2), &resize);
    let other_drift = drifted_from(with(server("1", 1), "/note", json!("old")), &resize);
    assert_eq!(undone(&resize, &again), Yes);
    assert_eq!(undone(&again, &again), Possibly);
    assert_eq!(undone(&other_drift, &again), Yes);
    assert_eq!(undone(&resize, &other_drift), No);
    assert_eq!(undone(&resize, &drifted_from(server("1", 2), &update("server", server("1", 9), server("1", 2)))), No);
}

#[test]
fn an_unknown_edit_is_undone_only_if_its_attribute_drifted() {
    let end = |token: &str, note: &str| json!({ "id": "1", "token": token, "note": note });
    let rotate = one("server", &["update"], end("a", "n"), end("?", "n"), json!({ "token": {} }));
    assert_eq!(undone(&rotate, &drifted_from(end("b", "n"), &rotate)), Yes);
    assert_eq!(undone(&rotate, &drifted_from(end("a", "old"), &rotate)), No);
}

#[test]
fn a_replacement_is_undone_when_its_new_object_is() {
    let replace = |id| one("server", &["delete", "create"], server(id, 1), server("?", 2), json!({ "size": {} }));
    let create = one("server", &["create"], Value::Null, server("?", 2), json!({ "size": {} }));
    assert_eq!(undone(&replace("old"), &drifted_from(server("new", 2), &create)), Yes);
    assert_eq!(undone(&replace("old"), &drifted_from(server("new", 2), &replace("new"))), Yes);
    assert_eq!(undone(&replace("old"), &drifted_from(server("old", 1), &create)), No);
}

#[test]
fn secrets_show_an_undone_edit_whichever_plan_marks_them() {
    let end = |password: &str| json!({ "id": "1", "login": { "password": password } });
    let plain = update("server", end("first-secret"), end("second-secret"));
    let marked = with(plain.clone(), "/resource_changes/0/change/after_sensitive", json!({ "login": true }));
    for (approved, current) in [(&marked, &marked), (&marked, &plain), (&plain, &marked)] {
        assert_eq!(undone(approved, &drifted_from(end("second-secret"), current)), Yes);
        assert_eq!(undone(approved, &drifted_from(end("third-secret"), current)), No);
    }
}

#[test]
fn a_real_plan_is_undone_when_the_objects_of_its_apply_drift_back() {
    for name in ["already-applied", "retry-after-partial-apply"] {
        let [approved, applied] = pair(name);
        let changes = |plan: &Value| plan["resource_changes"].as_array().unwrap().clone();
        let drift = |mut entry: Value| {
            let now = changes(&applied).into_iter().find(|it| it["address"] == entry["address"])?;
            let before = &now["change"]["before"];
            entry["change"] = json!({ "actions": ["update"], "before": before, "after": entry["change"]["before"] });
            Some(entry)
        };
        let drift = changes(&approved).into_iter().filter_map(drift).collect();
        assert_eq!(undone(&approved, &with(approved.clone(), "/resource_drift", drift)), Yes, "{name}");
    }
}

#[test]
fn a_plan_is_partial_if_it_says_so_or_skips_a_managed_object() {
    let resize = update("server", server("1", 1), server("1", 2));
    let is_partial_beside = |address: &str| {
        let resources = ["server.it", address].map(|address| json!({ "address": address, "values": {} }));
        let state = json!({ "values": { "root_module": { "resources": resources } } });
        read(&with(resize.clone(), "/prior_state", state)).is_partial()
    };
    assert!(is_partial_beside("server.other"));
    assert!(!is_partial_beside("data.server.other"));
    assert!(read(&with(resize.clone(), "/complete", json!(false))).is_partial());
}
