//! No repository's policy file loosens what the server has fixed.
#![no_main]

use planparity::policy::{Author, Mode, Policy, PolicyFile};
use planparity::rules::Subject;
use planparity::value::Step;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(own) = PolicyFile::parse(text) else { return };
    let server = PolicyFile::parse("[[policy]]\nrequired_approvals = 2\nmode = 'enforce'").unwrap();
    let policy = Policy::resolve(&server, &own, "acme/infra", "prod/network");
    let author = Author { login: "renovate[bot]".to_owned(), sole_pusher: true };
    assert!(policy.required_approvals(&author, false) == 2 && policy.mode == Mode::Enforce);
    assert!(policy.quorum(&[author], true).required >= 2);
    let rules = policy.rules.about(Subject { type_name: "aws_vpc", address: "module.a[\"b\"].aws_vpc.c" });
    rules.at(&[Step::Key("tags".into()), Step::Index(0)]).for_each(drop);
});
