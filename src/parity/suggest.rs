//! Finds the one narrow rule that would settle a mismatch.

use super::{Approved, Current, Difference, DifferenceKind, Shown, compare};
use crate::rules::{Equivalence, Rules};
use crate::value::{DigestKey, Value, without_keys};

/// The rule as it would stand in a policy file. It is tried first, so it is known to work.
pub fn suggest_rule(
    differences: &[Difference],
    baseline: &[Approved],
    current: Current,
    rules: &Rules,
    key: &DigestKey,
) -> Option<String> {
    use DifferenceKind::{Before, Source, Value as NewValue, Variable};
    let first = differences.first()?;
    let address = without_keys(&first.address);
    let narrow = differences.iter().all(|it| {
        matches!(it.kind, NewValue | Before | Source | Variable)
            && !it.values().into_iter().flatten().any(Value::has_secret)
            && it.path == first.path
            && without_keys(&it.address) == address
    });
    let fits = |equivalence: &Equivalence| match (equivalence.format(), first.values().map(|it| it?.as_str())) {
        (Some(format), [Some(a), Some(b)]) => format.parse(a).is_some_and(|a| Some(a) == format.parse(b)),
        (None, [Some(a), Some(b)]) if *equivalence == Equivalence::MergeCommit => {
            a.len() == b.len() && baseline.iter().filter_map(|it| it.commits.first()?.get(..7)).any(|it| a.contains(it))
        }
        // Ignoring where an edit starts would let the apply overwrite every later hot-fix.
        _ => {
            *equivalence == Equivalence::Ignore
                && !(first.kind == Before && matches!(first.current, Shown::Edit { .. }))
        }
    };
    let narrowest_first =
        [Equivalence::Json, Equivalence::IamPolicy, Equivalence::Yaml, Equivalence::MergeCommit, Equivalence::Ignore];
    narrowest_first.into_iter().filter(|equivalence| narrow && fits(equivalence)).find_map(|equivalence| {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let path = if first.path.is_empty() { String::new() } else { format!("path = {}\n", quoted(&first.path)) };
        let (address, equivalence) = (quoted(&address), quoted(equivalence.into()));
        let body =
            format!("address = {address}\n{path}equivalence = {equivalence}\nreason = \"Say why this is safe.\"\n");
        let mut extended = rules.clone();
        extended.own.push(toml::from_str(&body).ok()?);
        extended.own.last()?.validate().ok()?;
        compare(baseline, current, &extended, key).verdict.allows().then(|| format!("[[rule]]\n{body}"))
    })
}
