//! `planparity diff`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::{cases, data, json};

fn run(case: &Path, options: &[&str]) -> (i32, String) {
    let mut diff = Command::new(env!("CARGO_BIN_EXE_planparity"));
    diff.current_dir(case).args(["diff", "approved.json", "current.json"]).args(options);
    if case.join("approved.tfplan").exists() {
        diff.args(["--saved", "approved.tfplan", "current.tfplan", "--dirs", "approved", "current"]);
    }
    let output = diff.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn is_within(path: &Value, outer: &Value) -> bool {
    let rest = path.as_str().unwrap().strip_prefix(outer.as_str().unwrap());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn text(name: &str) -> String {
    run(&data(&format!("pairs/{name}")), &[]).1
}

#[test]
fn every_labelled_pair_gets_its_verdict_names_its_differences_and_keeps_its_secrets() {
    assert!(cases().len() > 200);
    for case in cases() {
        let (label, runs) =
            (json(case.join("case.json")), ["json", "text", "markdown"].map(|it| run(&case, &["--format", it])));
        let report: Value = serde_json::from_str(&runs[0].1).unwrap();
        assert_eq!(report["verdict"], label["expect"], "{case:?}\n{}", runs[1].1);
        let listed = |value: &Value, field: &str| value[field].as_array().cloned().unwrap_or_default();
        for field in ["differences", "blind_spots"] {
            for wanted in listed(&label, field) {
                let names = |it: &Value| {
                    it["address"] == wanted["address"]
                        && (wanted["path"].is_null()
                            || it["kind"] == "removed"
                            || is_within(&it["path"], &wanted["path"]))
                };
                assert!(listed(&report, field).iter().any(names), "{case:?} lacks {wanted}");
            }
        }
        for (status, printed) in runs {
            assert_eq!(
                status,
                if ["mismatch", "errored"].contains(&label["expect"].as_str().unwrap()) { 2 } else { 0 }
            );
            assert!(
                listed(&label, "secrets").iter().all(|secret| !printed.contains(secret.as_str().unwrap())),
                "{case:?}"
            );
        }
    }
}

#[test]
fn a_report_leads_with_the_attribute_and_both_values_then_the_cause_and_what_to_do() {
    let expected = "\
Denied (mismatch): The plan differs from the approved one in 1 place.

1. aws_cloudwatch_log_group.app: retention_in_days (it starts from another value)
    approved: 7 (unchanged)
    current:  365 -> 7
    Likely cause: It was changed outside Terraform (drift), and the apply would overwrite that.

Next: Remove the cause and plan again, or have the current plan reviewed.
";
    assert_eq!(text("aws-hotfix-would-be-reverted"), expected);
    for (name, part) in [
        ("plantimestamp-trigger", "Likely cause: plantimestamp()"),
        ("aws-provider-region-variable", "The variable region differs."),
        ("aws-cfn-yaml-newline-inside-block-scalar", "(only + ends with a newline)"),
        ("sensitive-value-differs", "(sensitive value changed)"),
        ("big-integer-last-digit", "9007199254740993"),
        ("k8s-version-bump-on-deleted", "metadata[0].resource_version (bookkeeping: "),
    ] {
        assert!(text(name).contains(part), "{}", text(name));
    }
}

#[test]
fn each_suggested_rule_settles_its_mismatch() {
    let (file, mut settled) = (tempfile::NamedTempFile::new().unwrap(), 0);
    for case in cases() {
        let report: Value = serde_json::from_str(&run(&case, &["--format=json"]).1).unwrap();
        let Some(rule) = report["suggested_rule"].as_str() else { continue };
        std::fs::write(&file, format!("{rule}stacks = 'prod/*'")).unwrap();
        let policy = format!("--policy={}", file.path().display());
        let (status, printed) = run(&case, &[&policy, "--stack=prod/eu"]);
        assert!(status == 0 && printed.contains("Say why this is safe."), "{case:?}\n{printed}");
        assert_eq!(run(&case, &[&policy, "--stack=dev"]).0, 2);
        settled += 1;
    }
    assert!(settled > 10);
}

#[test]
fn anything_but_a_verdict_exits_with_1() {
    let (case, folder) = (data("pairs/errored-with-same-changes"), tempfile::TempDir::new().unwrap());
    assert_eq!(run(&case, &["--frobnicate"]).0, 1);
    assert_eq!(run(&case, &["--policy=case.json"]).0, 1);
    assert!(matches!(run(folder.path(), &[]), (1, error) if error.contains("can't read approved.json")));
    for name in ["approved.json", "current.json"] {
        std::fs::copy(case.join("current.json"), folder.path().join(name)).unwrap();
    }
    assert!(matches!(run(folder.path(), &[]), (1, error) if error.contains("can't be the approved one")));
}
