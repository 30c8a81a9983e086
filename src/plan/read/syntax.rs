//! The expressions and blocks of the `configuration` section.

use crate::value::{Digest, DigestKey, Text, Value};

pub enum Syntax {
    Constant(Value, Digest),
    /// Empty for an expression such as `uuid()`.
    References(Vec<Text>),
    Block(Vec<(Text, Syntax)>),
    Blocks(Vec<Syntax>),
}

impl Syntax {
    pub fn body(value: Value, key: &DigestKey) -> Self {
        let Value::Object(fields) = value else { return Self::Block(Vec::new()) };
        let fields = fields.into_iter().map(|(name, field)| (name, Self::new(field, key)));
        // To Terraform, an attribute that is set to null is not set.
        Self::Block(fields.filter(|(_, field)| !matches!(field, Self::Constant(Value::Null, _))).collect())
    }

    pub fn new(value: Value, key: &DigestKey) -> Self {
        let references = value.get("references").map(Value::items).unwrap_or_default();
        if references.first().is_some_and(|first| first.as_str().is_some()) {
            return Self::References(most_specific(references.iter().filter_map(Value::as_str).collect()));
        }
        match value {
            Value::Array(blocks) => Self::Blocks(blocks.into_iter().map(|block| Self::body(block, key)).collect()),
            Value::Object(mut fields) if fields.len() == 1 && fields[0].0 == "constant_value" => {
                Self::constant(fields.remove(0).1, key)
            }
            _ if value.fields().is_empty() => Self::References(Vec::new()),
            _ => Self::body(value, key),
        }
    }

    pub fn constant(value: Value, key: &DigestKey) -> Self {
        let digest = key.value(&value);
        Self::Constant(value, digest)
    }
}

/// Terraform lists each reference with its prefixes (`a.b.id`, `a.b`). A prefix stays only if it
/// is listed more often than its extensions explain, which means that it is read whole as well.
fn most_specific(mut references: Vec<&str>) -> Vec<Text> {
    references.sort_unstable();
    let listed: Vec<_> = references.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())).collect();
    let mut explained = vec![0; listed.len()];
    for (reference, count) in &listed {
        let mut prefixes = reference.rmatch_indices(['.', '[']).map(|(at, _)| &reference[..at]);
        if let Some(at) = prefixes.find_map(|prefix| listed.binary_search_by_key(&prefix, |it| it.0).ok()) {
            explained[at] += count;
        }
    }
    listed
        .iter()
        .zip(explained)
        .filter(|((_, count), explained)| count > explained)
        .map(|(it, _)| it.0.into())
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_stays_only_when_it_is_read_itself() {
        assert_eq!(
            super::most_specific(vec!["a.b[0].id", "a.b[0]", "a.b", "a.b[0].arn", "a.b[0]", "a.b"]),
            ["a.b[0].arn", "a.b[0].id"]
        );
        assert_eq!(super::most_specific(vec!["a.b.id", "a.b", "a.b"]), ["a.b", "a.b.id"]);
    }
}
