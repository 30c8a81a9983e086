//! Any code inside a sound saved plan is followed or found unreadable, and is allowed against itself.
//!
//! The first byte picks the syntax of the root module. After a NUL comes the code of the module `m`.
#![no_main]

use std::io::{Cursor, Write};

use planparity::parity::{Approved, compare};
use planparity::plan::stored;
use planparity::report::Report;
use planparity::rules::Rules;
use planparity::source::SavedPlan;
use planparity::value::DigestKey;
use zip::write::SimpleFileOptions;

const JSON: &[u8] = include_bytes!("../../tests/data/saved/local-literal/current.json");
const SAVED: &[u8] = include_bytes!("../../tests/data/saved/local-literal/current.tfplan");
const MANIFEST: &[u8] = br#"[{"Key": "", "Dir": "."}, {"Key": "m", "Dir": "m"}]"#;

fn saved_plan(code: &[u8]) -> Vec<u8> {
    let mut modules = code.splitn(2, |byte| *byte == 0);
    let root = if code.starts_with(b"{") { "tfconfig/m-/main.tf.json" } else { "tfconfig/m-/main.tf" };
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        // Format 3, and no other field.
        ("tfplan", &[8, 3][..]),
        ("tfconfig/modules.json", MANIFEST),
        (root, modules.next().unwrap_or_default()),
        ("tfconfig/m-m/main.tf", modules.next().unwrap_or_default()),
    ] {
        zip.start_file(name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let key = DigestKey::new(&[1; 32]);
    let read = |saved: &[u8]| SavedPlan::open(saved, JSON.len()).unwrap().read(JSON.into(), None, &key).unwrap();
    let current = read(&saved_plan(code));
    let restored = stored::decode(&stored::encode(&current.plan)).unwrap();
    let against =
        |approved| Report::new(compare(&[Approved::pending(approved)], (&current).into(), Rules::built_in(), &key));
    assert!(against(&restored).allowed);
    let original = read(SAVED).plan;
    assert!(!against(&original).to_string().contains(|it: char| it.is_control() && it != '\n'));
});
