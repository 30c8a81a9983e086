//! The rules of `docs/approvals.md` as tables, with no server, no database and no GitHub.

mod checks;
mod denials;
mod pull;
mod reviews;
mod stack;
mod transitions;

use std::sync::Arc;

use planparity::ids::Person;
use planparity::policy::{Policy, PolicyFile};
use time::OffsetDateTime;

/// `keys` are those of one `[[policy]]` table.
fn policy(keys: &str) -> Arc<Policy> {
    let file = PolicyFile::parse(&format!("[[policy]]\n{keys}")).unwrap();
    Arc::new(Policy::resolve(&PolicyFile::default(), &file, "acme/infra", "prod"))
}

/// The policy while its file has a typo.
fn invalid_after(last_valid: &str) -> Arc<Policy> {
    let file = PolicyFile::parse(&format!("[[policy]]\n{last_valid}")).unwrap();
    Arc::new(Policy::resolve_invalid(&PolicyFile::default(), &file, "acme/infra", "prod", "line 2"))
}

/// An empty login is someone whom GitHub doesn't name.
fn person(login: &str) -> Option<Person> {
    (!login.is_empty()).then(|| Person::new(login, None))
}

/// `reader` can't write, and a login that starts with `sre` is in the team `acme/sre`.
fn access(login: &str) -> planparity::decision::Access {
    let teams = login.starts_with("sre").then(|| "acme/sre".to_owned());
    planparity::decision::Access { can_write: login != "reader", teams: teams.into_iter().collect() }
}

fn at(seconds: i64) -> OffsetDateTime {
    OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(seconds)
}

/// Each row is a rule, what came of it, and what must come of it. All the wrong rows are reported together.
#[track_caller]
fn table<'a>(rows: impl IntoIterator<Item = (&'a str, String, &'a str)>) {
    let wrong = rows.into_iter().filter(|(_, actual, expected)| actual != expected);
    let wrong: Vec<_> = wrong.map(|(rule, actual, expected)| format!("{rule}: {actual:?}, not {expected:?}")).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
