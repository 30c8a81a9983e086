//! `for` expressions, splats and `dynamic` blocks.
//!
//! Over a collection whose keys are plainly known, the body is followed once for each element. Over any other it is
//! followed once, for an element whose key is a symbol.

use smol_str::format_smolstr;

use super::Follower;
use super::expressions::Pair;
use super::graph::{Id, MISSING, Node};
use super::objects::Part;
use super::scopes::Environment;
use crate::source::syntax::{Access, For};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Makes {
    List,
    Object,
    /// An object whose values are grouped by key.
    Groups,
}

/// Follows the body for one element. `None` if it is plainly filtered out. A list's pairs have no key.
pub type LoopBody<'b, 'a> = dyn FnMut(&mut Follower<'a>, &Environment, Element) -> Option<Pair> + 'b;

#[derive(Clone, Copy)]
pub struct Element {
    pub key: Id,
    pub value: Id,
}

impl Pair {
    pub fn item(value: Id) -> Self {
        Self { key: MISSING, value, condition: None }
    }
}

impl<'a> Follower<'a> {
    pub(super) fn for_expression(&mut self, each: &For, environment: &Environment) -> Id {
        let makes = match (&each.key, each.is_grouped) {
            (None, _) => Makes::List,
            (Some(_), false) => Makes::Object,
            (Some(_), true) => Makes::Groups,
        };
        let collection = self.follow(&each.collection, environment);
        self.repeat(collection, makes, environment, &mut |follower, environment, element| {
            let with_key = each.key_name.as_ref().map(|name| environment.with(name.clone(), element.key));
            let environment = with_key.as_ref().unwrap_or(environment).with(each.value_name.clone(), element.value);
            let condition = each.condition.as_ref().map(|condition| follower.follow(condition, &environment));
            let condition = match condition.and_then(|condition| follower.graph.plain_flag(condition)) {
                Some(false) => return None,
                Some(true) => None,
                None => condition,
            };
            let key = each.key.as_ref().map_or(MISSING, |key| follower.follow(key, &environment));
            Some(Pair { key, value: follower.follow(&each.value, &environment), condition })
        })
    }

    pub(super) fn splat(&mut self, value: Id, steps: &[Access], environment: &Environment) -> Id {
        let list = self.as_list(value);
        self.repeat(list, Makes::List, environment, &mut |follower, environment, element| {
            follower.deeper(|follower| Pair::item(follower.traverse(element.value, steps, environment)))
        })
    }

    fn as_list(&mut self, value: Id) -> Id {
        match self.graph.node(value).clone() {
            Node::Missing | Node::Tuple(_) | Node::List { .. } | Node::Instances(_) => value,
            Node::Scalar(Value::Null) => self.graph.tuple([]),
            Node::Scalar(_) | Node::Joined { .. } | Node::Object(_) | Node::Outputs(_) => self.graph.tuple([value]),
            Node::Attribute { path, .. } if path.is_empty() => self.graph.tuple([value]),
            Node::Attribute { instance, path } => self.extend_attribute(value, instance, &path, &[Part::AsList]),
            _ => self.graph.operation("as a list", &[value]),
        }
    }

    pub(super) fn repeat(
        &mut self,
        collection: Id,
        makes: Makes,
        environment: &Environment,
        body: &mut LoopBody<'_, 'a>,
    ) -> Id {
        let is_known = |id| matches!(self.graph.node(id), Node::Tuple(_) | Node::Object(_));
        let mut pairs = Vec::new();
        match self.graph.node(collection).clone() {
            Node::Missing => return MISSING,
            Node::Conditional { condition, then, otherwise } if is_known(then) && is_known(otherwise) => {
                let then = self.repeat(then, makes, environment, body);
                let otherwise = self.repeat(otherwise, makes, environment, body);
                return self.graph.add(Node::Conditional { condition, then, otherwise });
            }
            Node::Tuple(items) if self.spend(items.len()) => {
                for (index, value) in items.iter().enumerate() {
                    let key = self.graph.scalar(Value::Number(format_smolstr!("{index}")));
                    pairs.extend(body(self, environment, Element { key, value: *value }));
                }
            }
            Node::Object(fields) if self.spend(fields.len()) => {
                for field in fields.iter() {
                    let key = self.at(self.graph.position_of(field.value), |it| it.graph.string(field.key.clone()));
                    let Some(pair) = body(self, environment, Element { key, value: field.value }) else { continue };
                    let condition = match (field.condition, pair.condition) {
                        (Some(outer), Some(inner)) => Some(self.graph.operation("&&", &[outer, inner])),
                        (outer, inner) => outer.or(inner),
                    };
                    pairs.push(Pair { condition, ..pair });
                }
            }
            _ => return self.repeat_for_any(collection, makes, environment, body),
        }
        self.gather(makes, &pairs)
    }

    fn gather(&mut self, makes: Makes, pairs: &[Pair]) -> Id {
        let items = pairs.iter().map(|pair| pair.value).collect();
        match makes {
            Makes::List if pairs.iter().all(|pair| pair.condition.is_none()) => self.graph.add(Node::Tuple(items)),
            Makes::List => {
                let given = pairs.iter().map(|pair| pair.condition.unwrap_or(MISSING)).collect();
                self.graph.add(Node::List { name: "filter".into(), items, given })
            }
            Makes::Object => self.object(pairs),
            Makes::Groups => self.pairs_in_order("groups", pairs),
        }
    }

    fn repeat_for_any(
        &mut self,
        collection: Id,
        makes: Makes,
        environment: &Environment,
        body: &mut LoopBody<'_, 'a>,
    ) -> Id {
        let (length, keys) = match self.graph.node(collection).clone() {
            Node::Attribute { instance, path } => {
                let length = self.extend_attribute(collection, instance, &path, &[Part::Length]);
                (length, self.extend_attribute(collection, instance, &path, &[Part::Keys]))
            }
            Node::Instances(call) => {
                let repetition = self.repetition_of_call(&call);
                (repetition, repetition)
            }
            _ => (collection, collection),
        };
        // Numbered by nesting, so that the names of iterators don't count.
        let position = self.graph.operation(format_smolstr!("position {}", environment.open_loops), &[]);
        let key = self.graph.operation("key", &[position, keys]);
        let value = self.index(collection, position);
        let mut inner = environment.clone();
        inner.open_loops += 1;
        let Some(pair) = body(self, &inner, Element { key, value }) else { return self.gather(makes, &[]) };
        let given = [length, pair.key, pair.condition.unwrap_or(MISSING)];
        let name = match makes {
            Makes::List => {
                return self.graph.add(Node::List {
                    name: "for".into(),
                    items: [pair.value].into(),
                    given: given.into(),
                });
            }
            Makes::Object => "for, to an object",
            Makes::Groups => "for, to groups",
        };
        self.graph.operation(name, &[&given[..], &[pair.value]].concat())
    }
}
