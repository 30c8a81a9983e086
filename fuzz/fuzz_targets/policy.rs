//! No repository's policy file loosens what the server has fixed.
#![no_main]

use planparity::policy::{Mode, Policy, PolicyFile};
use planparity::rules::Subject;
use planparity::value::Step;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(own) = PolicyFile::parse(text) else { return };
    let server = PolicyFile::parse("[[policy]]\nrequired_approvals = 2\nmode = 'enforce'").unwrap();
    let policy = Policy::resolve(&server, &own, "acme/infra", "prod/network");
    assert!(policy.required_approvals == 2 && policy.mode == Mode::Enforce);
    assert_eq!(policy.count_for_author("renovate[bot]"), None);
    policy.files.includes("prod/network/main.tf");
    let rules = policy.rules.about(Subject { type_name: "aws_vpc", address: "module.a[\"b\"].aws_vpc.c" });
    rules.at(&[Step::Key("tags".into()), Step::Index(0)]).for_each(drop);
});
