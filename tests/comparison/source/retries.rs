//! Plans that are made again after part of the approved one was applied, or against another state.

use planparity::parity::{self, Approved, Verdict};
use planparity::report::Report;
use planparity::rules::Rules;

use super::{DB, Folder, app, compare, versions};
use crate::key;

/// Reviews the first version, applies `terraform_data.db` alone, and plans the second.
fn retry(code: &str) -> Report {
    let [approved, current] = versions(&format!("{DB}{code}"));
    let folder = Folder::with(&approved);
    let approved = folder.read(&[]);
    folder.tofu(&["apply", "-auto-approve", "-target=terraform_data.db"]);
    folder.write(&current);
    compare(&approved, &folder.read(&[]))
}

#[test]
fn what_was_unknown_may_be_known_if_its_code_is_the_same() {
    for input in [
        "\"X${local.host}\"",
        "local.host == \"db\" ? X : 0",
        "{ db = X }[local.host]",
        "[for part in split(\"b\", local.host) : \"X${part}\"]",
        "[\"a\", { url = \"X${local.host}\" }]",
        "merge(jsondecode(\"{\\\"${local.host}\\\": 1}\"), { a = X })",
    ] {
        let report = retry(&app(&input.replace('X', "1")));
        assert_eq!(report.verdict, Verdict::Remainder, "{input}\n{report}");
        assert_eq!(retry(&app(&input.replace('X', "«1|2»"))).verdict, Verdict::Mismatch, "{input}");
    }
}

#[test]
fn a_value_may_become_known_through_a_resource_that_is_still_to_be_made() {
    let middle = "resource \"terraform_data\" \"middle\" { input = local.host }\n";
    assert_eq!(retry(&(app("terraform_data.middle.input") + middle)).verdict, Verdict::Remainder);
}

#[test]
fn a_literal_is_not_the_unknown_that_was_approved() {
    assert_eq!(retry(&app("«local.host|\"db\"»")).verdict, Verdict::Mismatch);
}

#[test]
fn a_deferred_read_must_keep_its_arguments() {
    let code = |mode: &str| {
        let state = r#"{"version": 4, "serial": 1, "lineage": "l", "outputs": {}, "resources": []}"#;
        let read = format!(
            "backend = \"local\"\nconfig = {{ path = \"${{local.host}}.json\" }}\ndefaults = {{ url = \"{mode}${{local.host}}\" }}"
        );
        let uses = app("data.terraform_remote_state.s.outputs.url");
        format!("data \"terraform_remote_state\" \"s\" {{\n{read}\n}}\n{uses}--- db.json\n{state}")
    };
    let report = retry(&code("https"));
    assert_eq!(report.verdict, Verdict::Remainder, "{report}");
    assert_eq!(retry(&code("«https|http»")).verdict, Verdict::Mismatch);
}

#[test]
fn another_lineage_is_another_state() {
    let applied = || {
        let folder = Folder::with(DB);
        folder.tofu(&["apply", "-auto-approve"]);
        folder.write(&format!("{DB}{}", app("1")));
        folder
    };
    let first = applied();
    assert!(compare(&first.read(&[]), &first.read(&[])).allowed);
    let report = compare(&first.read(&[]), &applied().read(&[]));
    assert_eq!(report.differences[0].location(), "state: lineage");
}

#[test]
fn an_empty_plan_of_another_workspace_proves_nothing() {
    let folder = Folder::with(DB);
    folder.tofu(&["apply", "-auto-approve"]);
    folder.write("");
    let approved = folder.read(&[]);
    folder.tofu(&["workspace", "new", "other"]);
    let comparison =
        parity::compare(&[Approved::pending(&approved.plan)], (&folder.read(&[])).into(), Rules::built_in(), &key());
    assert!(comparison.verdict == Verdict::NoChanges && comparison.usage[0].outstanding);
}

#[test]
fn a_blind_spot_stays_one_though_its_value_is_known_by_now() {
    let report = retry(&(app("\"${local.host}${file(format(\"%s.txt\", \"a\"))}\"") + "--- a.txt\n«one|two»"));
    assert!(report.allowed && report.blind_spots[0].kind == "file", "{report}");
}

#[test]
fn a_file_is_a_blind_spot_if_either_plan_came_without_its_checkout() {
    let folder = Folder::with(&format!("{DB}{}--- a.txt\none", app("\"${local.host}${file(\"a.txt\")}\"")));
    let without = folder.plan(&[]).read();
    let with = folder.read(&[]);
    for report in [compare(&without, &with), compare(&with, &without)] {
        assert!(report.allowed && report.blind_spots[0].kind == "file", "{report}");
    }
}

#[test]
fn a_local_state_inside_the_stacks_folder_is_named_from_there() {
    let read = |name: &str| {
        let folder = Folder::with("");
        let path = folder.0.path().canonicalize().unwrap().join(name);
        folder.write(&format!("{DB}terraform {{\n backend \"local\" {{ path = {path:?} }}\n}}"));
        folder.tofu(&["init"]);
        folder.read(&[])
    };
    assert!(compare(&read("a.tfstate"), &read("a.tfstate")).allowed);
    assert_eq!(compare(&read("a.tfstate"), &read("b.tfstate")).differences[0].location(), "state: path");
}
