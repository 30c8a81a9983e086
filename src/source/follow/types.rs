//! What a variable's type does to its value: it converts, drops attributes, and fills in `optional()` ones.

use std::rc::Rc;

use foldhash::HashMap;
use smol_str::format_smolstr;

use super::Follower;
use super::graph::{Field, Id, MISSING, Node, field};
use super::scopes::{Environment, ScopeId};
use super::select::name_of;
use crate::source::syntax::{Body, Expression, Kind};
use crate::value::{Step, Text, Value, lookup};

pub struct Type {
    pub shape: Shape,
    /// The whole type with its defaults, for a value that can't be converted part by part.
    pub form: Id,
}

impl Type {
    fn has_any(&self) -> bool {
        match &self.shape {
            Shape::Any => true,
            Shape::List(element) | Shape::Set(element) | Shape::Map(element) => element.has_any(),
            Shape::Object(attributes) => attributes.iter().any(|(_, attribute)| attribute.to.has_any()),
            Shape::String | Shape::Number | Shape::Bool | Shape::Tuple => false,
        }
    }
}

pub enum Shape {
    Any,
    String,
    Number,
    Bool,
    List(Rc<Type>),
    Set(Rc<Type>),
    Map(Rc<Type>),
    Tuple,
    /// Sorted by name.
    Object(Vec<(Text, Attribute)>),
}

pub struct Attribute {
    to: Rc<Type>,
    /// For an optional attribute. It may be null.
    default: Option<Id>,
}

#[derive(Default)]
pub struct Types {
    /// By the module's folder and the variable.
    declared: HashMap<(Text, Text), Rc<Type>>,
    converted: HashMap<(Id, *const Type), Id>,
}

impl Follower<'_> {
    pub(super) fn type_of(&mut self, scope: ScopeId, variable: &Text, block: &Body) -> Rc<Type> {
        let key = (self.scopes.get(scope).module.folder.clone(), variable.clone());
        if let Some(known) = self.types.declared.get(&key) {
            return known.clone();
        }
        let declared = block.attribute("type").map(|item| {
            self.in_item(item, &format_smolstr!("the type of {variable}"), |follower| {
                let written = item.expression().and_then(Expression::unquoted);
                let parsed = written.and_then(|written| follower.parse_type(&written, &Environment::of(scope)));
                parsed.ok_or_else(|| follower.fail_here())
            })
        });
        let declared =
            declared.and_then(Result::ok).unwrap_or_else(|| Rc::new(Type { shape: Shape::Any, form: MISSING }));
        self.types.declared.insert(key, declared.clone());
        declared
    }

    fn parse_type(&mut self, written: &Expression, environment: &Environment) -> Option<Rc<Type>> {
        let (name, argument) = match &written.kind {
            Kind::Name(name) => (name, None),
            Kind::Call { name, arguments } => (name, arguments.first()),
            _ => return None,
        };
        let mut parts = Vec::new();
        let shape = match (name.as_str(), argument.map(|argument| &argument.kind)) {
            ("any", None) => Shape::Any,
            ("string", None) => Shape::String,
            ("number", None) => Shape::Number,
            ("bool", None) => Shape::Bool,
            ("list" | "set" | "map", _) => {
                let any = Expression { line: written.line, kind: Kind::Name("any".into()) };
                let element = self.parse_type(argument.unwrap_or(&any), environment)?;
                parts.push(element.form);
                match name.as_str() {
                    "list" => Shape::List(element),
                    "set" => Shape::Set(element),
                    _ => Shape::Map(element),
                }
            }
            ("tuple", Some(Kind::Tuple(items))) => {
                for item in items {
                    parts.push(self.parse_type(item, environment)?.form);
                }
                Shape::Tuple
            }
            ("object", Some(Kind::Object(fields))) => {
                let mut attributes = std::collections::BTreeMap::new();
                for field in fields {
                    attributes.insert(field.key.word()?.clone(), self.parse_attribute(&field.value, environment)?);
                }
                for (name, attribute) in &attributes {
                    parts.extend([
                        self.graph.string(name.clone()),
                        attribute.to.form,
                        attribute.default.unwrap_or(MISSING),
                    ]);
                }
                Shape::Object(attributes.into_iter().collect())
            }
            _ => return None,
        };
        Some(Rc::new(Type { shape, form: self.graph.operation(name.clone(), &parts) }))
    }

    fn parse_attribute(&mut self, written: &Expression, environment: &Environment) -> Option<Attribute> {
        match &written.kind {
            Kind::Call { name, arguments } if name == "optional" => {
                let default = match arguments.get(1) {
                    Some(default) => self.follow(default, environment),
                    None => self.graph.scalar(Value::Null),
                };
                Some(Attribute { to: self.parse_type(arguments.first()?, environment)?, default: Some(default) })
            }
            _ => Some(Attribute { to: self.parse_type(written, environment)?, default: None }),
        }
    }

    pub(super) fn convert(&mut self, value: Id, to: &Rc<Type>) -> Id {
        if matches!(to.shape, Shape::Any) || self.graph.is_unset(value) {
            return value;
        }
        let key = (value, Rc::as_ptr(to));
        if let Some(known) = self.types.converted.get(&key) {
            return *known;
        }
        let position = self.graph.position_of(value);
        let converted = self.at(position, |it| it.deeper(|it| it.convert_anew(value, to))).unwrap_or(MISSING);
        self.types.converted.insert(key, converted);
        converted
    }

    /// Converts `default` instead if the value is null or missing.
    pub(super) fn convert_or(&mut self, value: Id, default: Option<Id>, to: &Rc<Type>) -> Id {
        let converted = self.convert(value, to);
        let Some(default) = default else { return converted };
        match self.graph.is_null(value) {
            Some(false) => converted,
            _ if self.graph.is_unset(value) => self.convert(default, to),
            _ => {
                let default = self.convert(default, to);
                self.graph.operation("or default", &[converted, default])
            }
        }
    }

    fn convert_anew(&mut self, value: Id, to: &Rc<Type>) -> Id {
        let node = match (&to.shape, self.graph.node(value).clone()) {
            (Shape::String, Node::Scalar(Value::String(_)) | Node::Joined { .. } | Node::Template(_)) => return value,
            (Shape::String | Shape::Number | Shape::Bool, _) => return self.convert_scalar(value, to),
            (Shape::List(element) | Shape::Set(element), Node::Tuple(items)) if self.spend(items.len()) => {
                let items: Vec<_> = items.iter().map(|item| self.convert_element(*item, value, element)).collect();
                let is_set = matches!(to.shape, Shape::Set(_)) && !items.is_empty();
                let tuple = self.graph.tuple(items);
                return if is_set { self.graph.operation("toset", &[tuple]) } else { tuple };
            }
            (Shape::Map(element), Node::Object(fields)) if self.spend(fields.len()) => {
                let convert =
                    |field: &Field| Field { value: self.convert_element(field.value, value, element), ..field.clone() };
                Node::Object(fields.iter().map(convert).collect())
            }
            (Shape::Object(attributes), Node::Object(fields)) if self.spend(attributes.len()) => {
                let mut converted = Vec::new();
                for (name, attribute) in attributes {
                    let given = field(&fields, name).map_or(MISSING, |field| self.field_value(field));
                    converted.push((name.clone(), self.convert_or(given, attribute.default, &attribute.to)));
                }
                return self.graph.object(converted);
            }
            _ => Node::Converted { value, to: to.clone() },
        };
        self.graph.add(node)
    }

    pub(super) fn convert_element(&mut self, element: Id, collection: Id, to: &Rc<Type>) -> Id {
        let is_number_or_flag = matches!(self.graph.plain(element), Some(Value::Number(_) | Value::Bool(_)));
        if is_number_or_flag && matches!(to.shape, Shape::Any) && self.graph.traits(collection).has_strings {
            return self.template(&[element]);
        }
        let converted = self.convert(element, to);
        if to.has_any() { self.loosen(converted, self.tuples_beside(&[collection])) } else { converted }
    }

    /// A variable that is set on the command line arrives as a string, whatever its type.
    fn convert_scalar(&mut self, value: Id, to: &Rc<Type>) -> Id {
        let is_exact = !self.graph.traits(value).is_loose;
        if is_exact && matches!((&to.shape, self.graph.plain(value)), (Shape::Number, Some(Value::Number(_)))) {
            return value;
        }
        let converted = self.graph.plain_text(value).and_then(|text| match to.shape {
            Shape::Bool => text.parse().ok().map(Value::Bool),
            Shape::Number => {
                text.parse::<i64>().is_ok_and(|number| number.to_string() == text).then_some(Value::Number(text))
            }
            _ => Some(Value::String(text)),
        });
        match converted {
            Some(scalar) => self.graph.scalar(scalar),
            None => self.graph.add(Node::Converted { value, to: to.clone() }),
        }
    }

    /// `None` where the part can't be told from the whole.
    pub(super) fn select_converted(&mut self, value: Id, to: &Type, step: &Step) -> Option<Id> {
        match &to.shape {
            Shape::List(element) | Shape::Map(element) => {
                let part = self.select(value, step);
                Some(self.convert_element(part, value, element))
            }
            Shape::Object(attributes) => {
                let Some(attribute) = lookup(attributes, &name_of(step)) else { return Some(MISSING) };
                let part = self.select(value, step);
                Some(self.convert_or(part, attribute.default, &attribute.to))
            }
            _ => None,
        }
    }
}
