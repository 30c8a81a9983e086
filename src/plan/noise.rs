//! Digests of an object's value, without the parts that move by themselves.

use crate::rules::{Applicable, Equivalence, Rules};
use crate::value::{Digest, DigestKey, Path, Value};

/// One digest for each edition of the built-in rules that drops more of the value, which lies at `path` in its object.
///
/// Two values are the same if they share a digest. So a plan that was stored under fewer rules still matches.
pub fn digests_without_noise(value: &Value, type_name: &str, path: &Path, key: &DigestKey) -> Vec<Digest> {
    if !value.is_object() && !value.is_blocks() {
        return vec![key.value(value)];
    }
    let rules = Rules::built_in_for_type(type_name);
    let mut editions: Vec<_> = rules.iter().filter(|rule| is_noise(rule.equivalence)).map(|rule| rule.since).collect();
    editions.push(crate::rules::FIRST_EDITION);
    editions.sort_unstable();
    editions.dedup();
    let digest = |edition| {
        let mut value = value.clone();
        drop_noise(&mut value, &mut path.clone(), &rules.up_to(edition), path.is_empty());
        key.value(&value)
    };
    let mut digests: Vec<_> = editions.into_iter().map(digest).collect();
    digests.dedup();
    digests
}

pub fn share_a_digest(one: &[Digest], other: &[Digest]) -> bool {
    one.iter().any(|digest| other.contains(digest))
}

fn is_noise(equivalence: Equivalence) -> bool {
    matches!(equivalence, Equivalence::Bookkeeping | Equivalence::Autoscaled)
}

/// In a whole object, empty attributes are dropped too: a provider's upgrade adds some.
fn drop_noise(value: &mut Value, path: &mut Path, rules: &Applicable, drop_empty: bool) {
    if rules.at(path).any(|rule| is_noise(rule.equivalence)) {
        *value = Value::Null;
    }
    value.children_mut(path, |path, child| drop_noise(child, path, rules, drop_empty));
    if let (Value::Object(fields), true) = (value, drop_empty) {
        fields.retain(|(_, field)| !field.is_empty());
    }
}
