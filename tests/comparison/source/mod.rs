//! Saved plans, made by real OpenTofu. `terraform_data` needs no provider, and its `output` is unknown until the apply.

mod archives;
mod language;
mod programs;
mod retries;

use std::io::{Cursor, Read, Write};
use std::process::Command;

use planparity::client::checkout::Checkout;
use planparity::parity::{self, Approved};
use planparity::plan::{Reading, stored};
use planparity::report::Report;
use planparity::rules::Rules;
use planparity::source::{self, SavedPlan};
use tempfile::TempDir;

use crate::key;

/// Its `output` is the unknown value of most tests.
const DB: &str = "resource \"terraform_data\" \"db\" { input = \"db\" }\nlocals { host = terraform_data.db.output }\n";

struct Folder(TempDir);

#[derive(Clone)]
struct Planned {
    json: Vec<u8>,
    saved: Vec<u8>,
}

impl Folder {
    /// A line `--- NAME` starts another file. The first is `main.tf`.
    fn with(files: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write(files);
        folder
    }

    fn write(&self, files: &str) {
        for file in format!("main.tf\n{files}").split("\n--- ") {
            let (name, text) = file.split_once('\n').unwrap();
            let path = self.0.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        if files.contains("source =") {
            self.tofu(&["init"]);
        }
    }

    fn tofu(&self, arguments: &[&str]) -> Vec<u8> {
        let mut tofu = Command::new("tofu");
        tofu.current_dir(self.0.path()).env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0").args(arguments);
        let output = tofu.output().expect("scripts/test installs tofu");
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn plan(&self, options: &[&str]) -> Planned {
        self.tofu(&[&["plan", "-out=tfplan"], options].concat());
        Planned {
            json: self.tofu(&["show", "-json", "tfplan"]),
            saved: std::fs::read(self.0.path().join("tfplan")).unwrap(),
        }
    }

    fn read(&self, options: &[&str]) -> Reading {
        let Planned { json, saved } = self.plan(options);
        let saved = SavedPlan::open(&saved, json.len()).unwrap();
        saved.read(json.into(), Some(&Checkout::copied_to(self.0.path())), &key()).unwrap()
    }
}

impl Planned {
    fn try_read(&self) -> Result<Reading, source::Error> {
        SavedPlan::open(&self.saved, self.json.len())?.read(self.json.clone().into(), None, &key())
    }

    fn read(&self) -> Reading {
        self.try_read().unwrap()
    }

    fn members(&self) -> Vec<(String, Vec<u8>)> {
        let mut zip = zip::ZipArchive::new(Cursor::new(&self.saved)).unwrap();
        let names: Vec<_> = zip.file_names().map(|name| name.unwrap().into_owned()).collect();
        let member = |name: String| {
            let mut content = Vec::new();
            zip.by_name(&name).unwrap().read_to_end(&mut content).unwrap();
            (name, content)
        };
        names.into_iter().map(member).collect()
    }

    /// The same JSON, with one member of the saved plan replaced or added.
    fn with_member(&self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let others = self.members().into_iter().filter(|member| member.0 != name);
        for (name, content) in others.chain([(name.to_owned(), content.into())]) {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&content).unwrap();
        }
        Self { json: self.json.clone(), saved: zip.finish().unwrap().into_inner() }
    }

    fn with_code(&self, code: impl Into<Vec<u8>>) -> Self {
        self.with_member("tfconfig/m-/main.tf", code)
    }
}

/// As the service does it: the approved plan has been stored.
fn compare_under(rules: &Rules, approved: &Reading, current: &Reading) -> Report {
    let approved = stored::decode(&stored::encode(&approved.plan)).unwrap();
    Report::new(parity::compare(&[Approved::pending(&approved)], current.into(), rules, &key()))
}

fn compare(approved: &Reading, current: &Reading) -> Report {
    compare_under(Rules::built_in(), approved, current)
}

/// `«a|b»` is `a` in the approved code and `b` in the current code.
fn versions(code: &str) -> [String; 2] {
    [0, 1].map(|side| {
        let parts = code.split(['«', '»']).enumerate();
        parts.map(|(at, part)| if at % 2 == 0 { part } else { part.split('|').nth(side).unwrap() }).collect()
    })
}

fn app(input: &str) -> String {
    format!("resource \"terraform_data\" \"app\" {{\n  input = {input}\n}}\n")
}

/// Plans each version in its own folder.
fn edit(code: &str) -> Report {
    let [approved, current] = versions(&format!("{DB}{code}")).map(|code| Folder::with(&code).read(&[]));
    let report = compare(&approved, &current);
    assert_eq!(report.json_alone, None, "{code}");
    report
}

#[track_caller]
fn assert_denied(code: &str) -> Report {
    let report = edit(code);
    assert!(!report.allowed, "{code}\n{report}");
    report
}

#[track_caller]
fn assert_allowed(code: &str) -> Report {
    let report = edit(code);
    assert!(report.allowed, "{code}\n{report}");
    report
}
