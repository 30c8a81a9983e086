//! Checks JSON against an OpenAPI 3.0 schema. A general validator wouldn't do: it allows fields that a schema doesn't
//! name, and those are the mistakes to find.

use serde_json::{Map, Value};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::Breach;
use super::document::resolve;

type Schema = &'static Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Completeness {
    /// Required fields must be there.
    Whole,
    Partial,
}

/// `place` names the value in messages.
pub fn check(schema: Schema, value: &Value, place: &str, completeness: Completeness) -> Result<(), Breach> {
    check_all(&[schema], value, place, completeness)
}

/// The value must fit every one of `schemas`.
fn check_all(schemas: &[Schema], value: &Value, place: &str, completeness: Completeness) -> Result<(), Breach> {
    let mut breaches = Vec::new();
    for shape in shapes_of_all(schemas) {
        match shape.check(value, place, completeness) {
            Ok(()) => return Ok(()),
            Err(breach) if breaches.contains(&breach) => {}
            Err(breach) => breaches.push(breach),
        }
    }
    Err(breaches.join(", or "))
}

/// One way to satisfy a schema: the schemas that all apply, once a branch of each `oneOf` and `anyOf` is chosen.
struct Shape {
    parts: Vec<Schema>,
}

fn shapes_of_all(schemas: &[Schema]) -> Vec<Shape> {
    let anything = vec![Shape { parts: Vec::new() }];
    schemas.iter().fold(anything, |shapes, schema| combine(&shapes, &shapes_of(schema)))
}

fn shapes_of(schema: Schema) -> Vec<Shape> {
    let schema = resolve(schema);
    let mut shapes = vec![Shape { parts: vec![schema] }];
    for part in schema["allOf"].as_array().into_iter().flatten() {
        shapes = combine(&shapes, &shapes_of(part));
    }
    // Without their required fields, values can fit several branches, so `oneOf` is read as `anyOf`.
    for branches in ["oneOf", "anyOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()) {
        shapes = combine(&shapes, &Vec::from_iter(branches.iter().flat_map(shapes_of)));
    }
    shapes
}

fn combine(left: &[Shape], right: &[Shape]) -> Vec<Shape> {
    let join = |a: &Shape, b: &Shape| Shape { parts: [a.parts.as_slice(), &b.parts].concat() };
    left.iter().flat_map(|a| right.iter().map(move |b| join(a, b))).collect()
}

impl Shape {
    /// The keyword's value in each part that has it.
    fn keyword(&self, name: &str) -> impl Iterator<Item = Schema> {
        self.parts.iter().filter_map(move |part| part.get(name))
    }

    fn check(&self, value: &Value, place: &str, completeness: Completeness) -> Result<(), Breach> {
        if value.is_null() && self.keyword("nullable").any(|nullable| nullable == true) {
            return Ok(());
        }
        if let Some(expected) = self.keyword("type").find(|expected| !has_type(value, expected)) {
            return Err(format!("`{place}` is {value}, not of type {expected}"));
        }
        if let Some(allowed) = self.keyword("enum").find(|allowed| !allowed.as_array().unwrap().contains(value)) {
            return Err(format!("`{place}` is {value}, not one of {allowed}"));
        }
        match value {
            Value::String(text) => self.check_text(text, place),
            Value::Array(items) => self.check_items(items, place, completeness),
            Value::Object(fields) => self.check_fields(fields, place, completeness),
            _ => Ok(()),
        }
    }

    fn check_limit(&self, keyword: &str, size: usize, place: &str) -> Result<(), Breach> {
        match self.keyword(keyword).filter_map(Value::as_u64).min() {
            Some(limit) if size as u64 > limit => Err(format!("`{place}` is {size} long, over the limit of {limit}")),
            _ => Ok(()),
        }
    }

    fn check_text(&self, text: &str, place: &str) -> Result<(), Breach> {
        let is_time = self.keyword("format").any(|format| format == "date-time");
        if is_time && OffsetDateTime::parse(text, &Rfc3339).is_err() {
            return Err(format!("`{place}` is {text:?}, not a time"));
        }
        self.check_limit("maxLength", text.chars().count(), place)
    }

    fn check_items(&self, items: &[Value], place: &str, completeness: Completeness) -> Result<(), Breach> {
        self.check_limit("maxItems", items.len(), place)?;
        let schemas: Vec<_> = self.keyword("items").collect();
        for (index, item) in items.iter().enumerate() {
            check_all(&schemas, item, &format!("{place}[{index}]"), completeness)?;
        }
        Ok(())
    }

    fn check_fields(&self, fields: &Map<String, Value>, place: &str, completeness: Completeness) -> Result<(), Breach> {
        if completeness == Completeness::Whole {
            let mut required = self.keyword("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str);
            if let Some(name) = required.find(|name| !fields.contains_key(*name)) {
                return Err(format!("`{place}.{name}` is required"));
            }
        }
        let names_its_fields = self.keyword("properties").next().is_some();
        for (name, value) in fields {
            let place = format!("{place}.{name}");
            let mut schemas: Vec<_> = self.keyword("properties").filter_map(|known| known.get(name)).collect();
            if schemas.is_empty() {
                schemas.extend(self.keyword("additionalProperties").filter(|schema| schema.is_object()));
            }
            if schemas.is_empty() && names_its_fields {
                return Err(format!("`{place}` is not a known field"));
            }
            check_all(&schemas, value, &place, completeness)?;
        }
        Ok(())
    }
}

fn has_type(value: &Value, expected: &Value) -> bool {
    match expected.as_str().unwrap() {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        other => panic!("{other} is no type of OpenAPI 3.0"),
    }
}
