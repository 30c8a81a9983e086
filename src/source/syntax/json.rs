//! Reads HCL's JSON syntax. Only a schema tells a nested block from an object, so most are read as objects.

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::native::bare_template;
use super::{Body, Content, Expression, Field, Item, Kind, Lines, SyntaxError, number_literal, string};
use crate::value::{Text, Value};

const MAX_DEPTH: usize = 64;

struct Json {
    line: u32,
    value: JsonValue,
}

enum JsonValue {
    Scalar(Value),
    Array(Vec<Json>),
    /// In order. A key may be repeated.
    Object(Vec<(String, Json)>),
}

/// Whether `${…}` in a string is read.
#[derive(Clone, Copy, PartialEq)]
enum Strings {
    Templates,
    Literal,
}

pub fn parse(file: &Text, text: &str) -> Result<Body, SyntaxError> {
    let raw = serde_json::from_str(text).map_err(|error| SyntaxError { line: error.line() as u32 })?;
    let root = tree(raw, text, &Lines::of(text), 0)?;
    let mut items = Vec::new();
    for (name, json) in root.properties() {
        let labels = match name {
            "resource" | "data" | "ephemeral" | "action" => 2,
            "variable" | "output" | "module" | "provider" => 1,
            "locals" | "terraform" | "removed" => 0,
            _ => continue,
        };
        Blocks { file, name, labels: Vec::new() }.add(json, labels, &mut items)?;
    }
    Ok(Body(items))
}

fn tree(raw: &RawValue, text: &str, lines: &Lines, depth: usize) -> Result<Json, SyntaxError> {
    let line = lines.at(raw.get().as_ptr().addr() - text.as_ptr().addr());
    let invalid = |_| SyntaxError { line };
    let child = |raw| tree(raw, text, lines, depth + 1);
    let value = match raw.get().as_bytes() {
        _ if depth > MAX_DEPTH => return Err(SyntaxError { line }),
        [b'{', ..] => {
            let properties = raw.deserialize_map(Properties).map_err(invalid)?.into_iter();
            JsonValue::Object(properties.map(|(key, raw)| Ok((key, child(raw)?))).collect::<Result<_, _>>()?)
        }
        [b'[', ..] => {
            let items: Vec<&RawValue> = serde_json::from_str(raw.get()).map_err(invalid)?;
            JsonValue::Array(items.into_iter().map(child).collect::<Result<_, _>>()?)
        }
        [b'"', ..] => JsonValue::Scalar(string(&serde_json::from_str::<String>(raw.get()).map_err(invalid)?)),
        b"null" => JsonValue::Scalar(Value::Null),
        b"true" => JsonValue::Scalar(Value::Bool(true)),
        b"false" => JsonValue::Scalar(Value::Bool(false)),
        _ => JsonValue::Scalar(Value::Number(raw.get().into())),
    };
    Ok(Json { line, value })
}

struct Properties;

impl<'de> Visitor<'de> for Properties {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

impl Json {
    /// An array of objects stands for several blocks, or for one object's properties in turn.
    fn each(&self) -> &[Self] {
        match &self.value {
            JsonValue::Array(items) => items,
            JsonValue::Scalar(Value::Null) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    fn properties(&self) -> impl Iterator<Item = (&str, &Self)> {
        let own = self.each().iter().flat_map(|json| match &json.value {
            JsonValue::Object(properties) => &properties[..],
            _ => &[],
        });
        own.map(|(name, json)| (name.as_str(), json))
    }

    fn is_dynamic_block(&self) -> bool {
        let has = |block: &Self, wanted| block.properties().any(|(name, _)| name == wanted);
        self.properties().any(|(_, block)| has(block, "for_each") && has(block, "content"))
    }

    fn holds_dynamic_block(&self) -> bool {
        self.properties().any(|(name, json)| name == "dynamic" && json.is_dynamic_block() || json.holds_dynamic_block())
    }

    fn expression(&self, strings: Strings) -> Result<Expression, SyntaxError> {
        let line = self.line;
        let text = |text: &str| match strings {
            Strings::Templates if text.contains('{') => bare_template(text, line),
            _ => Ok(Expression { line, kind: Kind::Literal(string(text)) }),
        };
        let kind = match &self.value {
            JsonValue::Scalar(Value::String(written)) => return text(written),
            JsonValue::Scalar(Value::Number(written)) => number_literal(written, line),
            JsonValue::Scalar(scalar) => Kind::Literal(scalar.clone()),
            JsonValue::Array(items) => {
                Kind::Tuple(items.iter().map(|item| item.expression(strings)).collect::<Result<_, _>>()?)
            }
            JsonValue::Object(properties) => {
                let field =
                    |(key, value): &(String, Self)| Ok(Field { key: text(key)?, value: value.expression(strings)? });
                Kind::Object(properties.iter().map(field).collect::<Result<_, _>>()?)
            }
        };
        Ok(Expression { line, kind })
    }
}

/// The blocks of one type, and the labels that have been read so far.
struct Blocks<'a> {
    file: &'a Text,
    name: &'a str,
    labels: Vec<Text>,
}

impl Blocks<'_> {
    fn add(&mut self, json: &Json, labels_left: usize, items: &mut Vec<Item>) -> Result<(), SyntaxError> {
        if labels_left == 0 {
            for block in json.each() {
                let content = Content::Block { labels: self.labels.clone(), body: self.body(block)? };
                items.push(Item { name: self.name.into(), file: self.file.clone(), line: block.line, content });
            }
            return Ok(());
        }
        for (label, json) in json.properties() {
            self.labels.push(label.into());
            self.add(json, labels_left - 1, items)?;
            self.labels.pop();
        }
        Ok(())
    }

    fn body(&self, block: &Json) -> Result<Body, SyntaxError> {
        let mut items = Vec::new();
        for (name, json) in block.properties().filter(|(name, _)| *name != "//") {
            if let Some(labels) = self.nested_block_labels(name, json) {
                Blocks { file: self.file, name, labels: Vec::new() }.add(json, labels, &mut items)?;
                continue;
            }
            let is_literal = self.name == "variable" || name == "description" && self.name == "output";
            let expression = json.expression(if is_literal { Strings::Literal } else { Strings::Templates })?;
            let content = Content::Attribute(expression);
            items.push(Item { name: name.into(), file: self.file.clone(), line: json.line, content });
        }
        Ok(Body(items))
    }

    /// How many labels a property has, if it is known to be a block.
    fn nested_block_labels(&self, name: &str, json: &Json) -> Option<usize> {
        match (self.name, name) {
            ("locals" | "variable" | "output" | "module", _) => None,
            ("resource" | "removed", "provisioner") => Some(1),
            ("resource" | "removed" | "provisioner", "connection") => Some(0),
            ("resource" | "data" | "ephemeral", "lifecycle") => Some(0),
            ("action", "config") | ("dynamic", "content") | ("terraform", "required_providers" | "encryption") => {
                Some(0)
            }
            ("encryption", "key_provider" | "method") => Some(2),
            ("encryption", "state" | "plan") | ("state" | "plan", "fallback") => Some(0),
            (_, "dynamic") if json.is_dynamic_block() => Some(1),
            (_, "_") => Some(0),
            _ => json.holds_dynamic_block().then_some(0),
        }
    }
}
