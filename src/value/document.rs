//! Strings that a service parses: their canonical forms as JSON, IAM policy or YAML.

use serde::{Deserialize, Serialize};

use super::{Value, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Format {
    Json,
    IamPolicy,
    Yaml,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Json, Self::IamPolicy, Self::Yaml];

    /// The document in a form that is equal for all its spellings. `None` unless the text is a
    /// collection with one clear meaning.
    pub fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::Json => text.trim_start().starts_with(['{', '[']).then(|| Value::from_document(text))?,
            Self::IamPolicy => Self::Json.parse(text).map(iam_policy),
            Self::Yaml => yaml::parse(text),
        }
    }
}

fn iam_policy(mut policy: Value) -> Value {
    for_fields(&mut policy, |name, statements| {
        if name == "Statement" {
            make_set(statements, statement);
        }
    });
    policy
}

fn statement(statement: &mut Value) {
    let values = |_: &str, values: &mut Value| make_set(values, |_| {});
    for_fields(statement, |name, element| match name {
        "Action" | "NotAction" | "Resource" | "NotResource" => values(name, element),
        "Principal" | "NotPrincipal" => for_fields(element, values),
        "Condition" => for_fields(element, |_, operator| for_fields(operator, values)),
        _ => {}
    });
}

fn for_fields(value: &mut Value, mut visit: impl FnMut(&str, &mut Value)) {
    if let Value::Object(fields) = value {
        fields.iter_mut().for_each(|(name, field)| visit(name, field));
    }
}

fn make_set(value: &mut Value, normalise: fn(&mut Value)) {
    let mut members = match std::mem::take(value) {
        Value::Array(members) => members,
        lone => vec![lone],
    };
    members.iter_mut().for_each(normalise);
    members.sort();
    members.dedup();
    *value = Value::Array(members);
}

#[cfg(test)]
mod tests {
    use super::Format::{self, IamPolicy, Json, Yaml};

    fn same(format: Format, a: &str, b: &str) -> bool {
        format.parse(a).is_some_and(|a| Some(a) == format.parse(b))
    }

    #[test]
    fn json_frees_only_layout_and_key_order() {
        assert!(same(Json, r#"{"a":1,"b":[1,2]}"#, "{ \"b\": [1, 2],\n \"a\": 1 }\n"));
        assert!(!same(Json, "[1,2]", "[2,1]"));
        assert!(!same(Json, r#"{"a":1}"#, r#"{"a":1.0}"#));
        assert!(!same(Json, r#"{"a":"x y"}"#, r#"{"a":"x  y"}"#));
        assert!(!same(Json, r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#));
    }

    #[test]
    fn iam_frees_order_only_in_sets() {
        let policy = |statement: &str| format!(r#"{{"Statement":{statement}}}"#);
        let same = |a, b| same(IamPolicy, &policy(a), &policy(b));
        assert!(same(r#"{"Action":"a"}"#, r#"[{"Action":["a"]}]"#));
        assert!(same(r#"[{"Action":["a","b"]},{"Sid":"x"}]"#, r#"[{"Sid":"x"},{"Action":["b","a"]}]"#));
        assert!(!same(r#"{"Action":"a"}"#, r#"{"NotAction":"a"}"#));
        assert!(!same(r#"{"Principal":"*"}"#, r#"{"Principal":{"AWS":"*"}}"#));
    }

    #[test]
    fn yaml_keeps_tags_and_spellings() {
        assert!(same(Yaml, "a: b\nc: [1]", "# note\nc:\n  - 1\na: 'b'\n"));
        for (a, b) in [
            ("a: !Ref b", "a: !Sub b"),
            ("a: !Ref b", "a: {'!Ref': b}"),
            ("a: 1.10", "a: 1.1"),
            ("a: 012", "a: '012'"),
            ("a: no", "a: 'no'"),
            ("1: a", "'1': a"),
            ("a: |\n  b", "a: |\n  b\n"),
            ("a: >\n  b", "a: >\n  b\n"),
            ("a: |+\n  b", "a: |+\n  b\n"),
            ("a: 1\na: 2", "a: 2\na: 1"),
            ("a: &x 1\nb: &y 2\nc: *x", "a: &x 1\nb: &y 2\nc: *y"),
            ("a: &x 1\nb: &y 2\nc: *x", "b: &y 2\na: &x 1\nc: *y"),
            ("a: 1\n---\nb: 2", "a: 1\n---\nb: 3"),
        ] {
            assert!(!same(Yaml, a, b), "{a:?} is not {b:?}");
        }
    }

    #[test]
    fn yaml_aliases_are_never_expanded() {
        let levels = (1..40).map(|n| format!("l{n}: &l{n} [*l{0}, *l{0}, *l{0}, *l{0}]\n", n - 1));
        let bomb = format!("l0: &l0 [x]\n{}", levels.collect::<String>());
        assert!(same(Yaml, &bomb, &format!("{bomb}\n")));
    }
}
