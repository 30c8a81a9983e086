//! Finds the one narrow rule that would allow a mismatch.

use super::{Approved, Current, Difference, DifferenceKind, Shown, compare};
use crate::rules::{Equivalence, Rule, Rules};
use crate::value::{DigestKey, Value, without_keys};

const NARROWEST_FIRST: [Equivalence; 5] =
    [Equivalence::Json, Equivalence::IamPolicy, Equivalence::Yaml, Equivalence::MergeCommit, Equivalence::Ignore];

/// The rule as it would stand in a policy file. It is tried first, so it is known to work.
pub fn suggest_rule(
    differences: &[Difference],
    baseline: &[Approved],
    current: Current,
    rules: &Rules,
    key: &DigestKey,
) -> Option<String> {
    let first = differences.first()?;
    let address = without_keys(&first.address);
    let is_same_attribute = |it: &Difference| it.path == first.path && without_keys(&it.address) == address;
    if !differences.iter().all(|it| can_have_rule(it) && is_same_attribute(it)) {
        return None;
    }
    let mut fitting = NARROWEST_FIRST.into_iter().filter(|equivalence| fits(*equivalence, first, baseline));
    fitting.find_map(|equivalence| {
        let body = rule_body(&address, &first.path, equivalence);
        let rule: Rule = toml::from_str(&body).ok()?;
        rule.validate().ok()?;
        let mut extended = rules.clone();
        extended.own.push(rule);
        compare(baseline, current, &extended, key).verdict.allows().then(|| format!("[[rule]]\n{body}"))
    })
}

fn can_have_rule(difference: &Difference) -> bool {
    use DifferenceKind as Kind;
    matches!(difference.kind, Kind::Value | Kind::Before | Kind::Source | Kind::Variable)
        && !difference.is_in_code
        && !difference.values().into_iter().flatten().any(Value::has_secret)
}

/// Whether a rule of this kind is worth trying.
fn fits(equivalence: Equivalence, difference: &Difference, baseline: &[Approved]) -> bool {
    if equivalence == Equivalence::Ignore {
        // Ignoring where an edit starts would let the apply overwrite every later hot-fix.
        return !(difference.kind == DifferenceKind::Before && matches!(difference.current, Shown::Edit { .. }));
    }
    let [Some(approved), Some(current)] = difference.values().map(|value| value?.as_str()) else { return false };
    match equivalence.format() {
        Some(format) => format.parse(approved).is_some_and(|approved| Some(approved) == format.parse(current)),
        None => {
            let mut reviewed_commits = baseline.iter().filter_map(|it| it.commits.first()?.get(..7));
            approved.len() == current.len() && reviewed_commits.any(|commit| approved.contains(commit))
        }
    }
}

fn rule_body(address: &str, path: &str, equivalence: Equivalence) -> String {
    let line = |key: &str, text: &str| format!("{key} = {}\n", toml::Value::from(text));
    let mut body = line("address", address);
    if !path.is_empty() {
        body += &line("path", path);
    }
    body + &line("equivalence", equivalence.into()) + &line("reason", "Say why this is safe.")
}
