//! The reader, the comparison and the reports, without the service.

mod command;
mod history;
mod json_alone;
mod properties;
mod reader;
mod rules;
mod source;

use std::path::PathBuf;

use planparity::parity::{self, Approved};
use planparity::plan::{self, Reading};
use planparity::policy::PolicyFile;
use planparity::report::Report;
use planparity::rules::Rules;
use planparity::value::DigestKey;
use serde_json::Value;

fn key() -> DigestKey {
    DigestKey::new(&[1; 32])
}

fn read(plan: &Value) -> Reading {
    plan::read(plan.to_string().into(), &key()).unwrap()
}

fn diff_under(policy: &str, approved: &Value, current: &Value) -> Report {
    let rules = Rules { own: PolicyFile::parse(policy).unwrap().rule };
    Report::new(parity::compare(&[Approved::pending(&read(approved).plan)], (&read(current)).into(), &rules, &key()))
}

fn diff(approved: &Value, current: &Value) -> Report {
    diff_under("", approved, current)
}

fn data(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/data", path].iter().collect()
}

/// The folders of all labelled pairs.
fn cases() -> Vec<PathBuf> {
    let folders = ["pairs", "saved", "corners"].into_iter().flat_map(|kind| std::fs::read_dir(data(kind)).unwrap());
    let mut folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    folders
}

fn json(file: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// The approved and the current plan of a labelled pair.
fn pair(name: &str) -> [Value; 2] {
    ["approved", "current"].map(|side| json(data(&format!("pairs/{name}/{side}.json"))))
}
