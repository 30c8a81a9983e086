//! Two plans, separated by a NUL, get a verdict that agrees with its differences, in every format.
#![no_main]

use planparity::parity::{Approved, Standing, Verdict, compare, suggest_rule, undone};
use planparity::plan;
use planparity::report::Report;
use planparity::rules::Rules;
use planparity::value::DigestKey;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (key, rules) = (DigestKey::new(&[1; 32]), Rules::built_in());
    let mut plans = bytes.splitn(2, |byte| *byte == 0).map_while(|part| plan::read(part.to_vec().into(), &key).ok());
    let (Some(approved), Some(current)) = (plans.next(), plans.next()) else { return };
    undone(&approved.plan, &current, &key);
    let earlier = Approved { standing: Standing::Allowed, ..Approved::pending(&current.plan) };
    for baseline in [&[Approved::pending(&approved.plan)][..], &[earlier, Approved::pending(&approved.plan)]] {
        let comparison = compare(baseline, (&current).into(), rules, &key);
        assert_eq!(comparison.verdict == Verdict::Mismatch, !comparison.differences.is_empty());
        let suggested_rule = suggest_rule(&comparison.differences, baseline, (&current).into(), rules, &key);
        let report = Report { suggested_rule, ..Report::new(comparison) };
        assert!(!report.to_string().contains(|it: char| it.is_control() && it != '\n'));
        assert!(report.markdown().len() < 65_535);
        serde_json::to_string(&report).unwrap();
    }
});
