//! Whatever reads as a plan is stored whole, can be shown, and is allowed against itself.
#![no_main]

use planparity::parity::{Approved, compare};
use planparity::plan::{self, Plan, stored};
use planparity::report::changes::Change;
use planparity::rules::Rules;
use planparity::value::DigestKey;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let key = DigestKey::new(&[1; 32]);
    let Ok(reading) = plan::read(bytes.to_vec().into(), &key) else { return };
    let restored: Plan = stored::decode(&stored::encode(&reading.plan)).unwrap();
    assert_eq!(restored, reading.plan);
    restored.effects.iter().for_each(|effect| drop(Change::new(&restored, effect)));
    let comparison = compare(&[Approved::pending(&restored)], (&reading).into(), Rules::built_in(), &key);
    assert!(comparison.verdict.allows() || restored.errored, "{comparison:?}");
});
