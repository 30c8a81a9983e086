//! Any bytes, as the saved plan of a real plan, are refused or read.
#![no_main]

use planparity::parity::{Approved, compare};
use planparity::plan::stored;
use planparity::rules::Rules;
use planparity::source::SavedPlan;
use planparity::value::DigestKey;

const JSON: &[u8] = include_bytes!("../../tests/data/saved/local-literal/current.json");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let key = DigestKey::new(&[1; 32]);
    let Ok(saved) = SavedPlan::open(bytes, JSON.len()) else { return };
    let Ok(reading) = saved.read(JSON.into(), None, &key) else { return };
    let restored = stored::decode(&stored::encode(&reading.plan)).unwrap();
    assert!(compare(&[Approved::pending(&restored)], (&reading).into(), Rules::built_in(), &key).verdict.allows());
});
