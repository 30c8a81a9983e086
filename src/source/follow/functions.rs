//! Functions and operators. A few only select among their arguments, or decide a condition, and are followed through.
//! Any other depends on all its arguments, whole.

use std::collections::BTreeMap;

use super::Follower;
use super::graph::{Id, MISSING, Node};
use crate::value::{Text, Value};

impl Follower<'_> {
    pub(super) fn call(&mut self, name: &Text, arguments: &[Id]) -> Id {
        let followed = match (name.as_str(), arguments) {
            ("merge", _) => Some(self.merge(arguments)),
            ("lookup", &[map, key]) => Some(self.index(map, key)),
            ("lookup", &[map, key, default]) => self.lookup(map, key, default),
            ("element", &[list, index]) => self.element(list, index),
            ("one", &[list]) => self.only_element(list),
            ("coalesce", _) => self.first_string(arguments),
            ("compact", &[list]) => self.compact(list),
            ("templatestring", _) => Some(self.template_string(arguments)),
            ("abspath", &[path]) => self.absolute_path(path),
            (_, &[path, ref rest @ ..]) if super::files::reads_a_file(name) => Some(self.read_file(name, path, rest)),
            _ => self.decide(name, arguments).map(|flag| self.graph.scalar(Value::Bool(flag))),
        };
        followed.unwrap_or_else(|| self.graph.operation(name.clone(), arguments))
    }

    /// The result of an operator whose operands are plainly known.
    pub(super) fn decide(&self, operator: &str, operands: &[Id]) -> Option<bool> {
        let graph = &self.graph;
        match (operator, operands) {
            ("!", &[only]) => Some(!graph.plain_flag(only)?),
            ("&&", &[left, right]) => Some(graph.plain_flag(left)? & graph.plain_flag(right)?),
            ("||", &[left, right]) => Some(graph.plain_flag(left)? | graph.plain_flag(right)?),
            ("==", &[left, right]) => self.are_equal(left, right),
            ("!=", &[left, right]) => Some(!self.are_equal(left, right)?),
            ("<", &[left, right]) => Some(graph.plain_integer(left)? < graph.plain_integer(right)?),
            ("<=", &[left, right]) => Some(graph.plain_integer(left)? <= graph.plain_integer(right)?),
            (">", &[left, right]) => Some(graph.plain_integer(left)? > graph.plain_integer(right)?),
            (">=", &[left, right]) => Some(graph.plain_integer(left)? >= graph.plain_integer(right)?),
            _ => None,
        }
    }

    fn are_equal(&self, left: Id, right: Id) -> Option<bool> {
        let graph = &self.graph;
        let is_loose = |left, right| graph.traits(left).is_loose || graph.traits(right).is_loose;
        match (graph.is_null(left)?, graph.is_null(right)?) {
            // `1 == 1` is false if one of them has become "1".
            (false, false) if graph.plain(left) == graph.plain(right) && is_loose(left, right) => None,
            (false, false) => match (graph.plain(left)?, graph.plain(right)?) {
                (Value::Number(_), Value::Number(_)) => Some(graph.plain_integer(left)? == graph.plain_integer(right)?),
                (Value::String(left), Value::String(right)) => Some(left == right),
                (Value::Bool(left), Value::Bool(right)) => Some(left == right),
                // A conditional or a collection may have converted one of them.
                _ => None,
            },
            (left_is_null, right_is_null) => Some(left_is_null == right_is_null),
        }
    }

    fn merge(&mut self, maps: &[Id]) -> Id {
        let maps: Vec<_> = maps.iter().copied().filter(|map| self.graph.is_null(*map) != Some(true)).collect();
        let mut merged = BTreeMap::new();
        for map in &maps {
            match self.graph.node(*map).clone() {
                Node::Missing => return MISSING,
                Node::Object(fields) if fields.iter().all(|it| it.condition.is_none()) && self.spend(fields.len()) => {
                    merged.extend(fields.iter().map(|field| (field.key.clone(), field.value)));
                }
                _ => return self.graph.add(Node::Merge(maps.into())),
            }
        }
        self.graph.object(merged)
    }

    fn lookup(&mut self, map: Id, key: Id, default: Id) -> Option<Id> {
        let step = self.step_for(key)?;
        let value = self.select(map, &step);
        Some(match self.graph.node(map) {
            Node::Missing => MISSING,
            Node::Object(_) if self.certainly_has(map, &step) => value,
            // In a map, it gets the type of the elements.
            Node::Object(_) if value == MISSING => self.loosen(default, self.tuples_beside(&[map])),
            _ => self.graph.operation("lookup, by key", &[value, default]),
        })
    }

    fn only_element(&mut self, list: Id) -> Option<Id> {
        match self.graph.node(list) {
            Node::Tuple(items) if items.is_empty() => Some(self.graph.scalar(Value::Null)),
            Node::Tuple(items) if items.len() == 1 => Some(items[0]),
            _ => None,
        }
    }

    /// `None` unless it is plainly a string or null.
    fn is_blank(&self, id: Id) -> Option<bool> {
        self.graph.plain(id).filter(|value| matches!(value, Value::Null | Value::String(_))).map(Value::is_empty)
    }

    fn first_string(&self, arguments: &[Id]) -> Option<Id> {
        let first = arguments.iter().find(|argument| self.is_blank(**argument) != Some(true))?;
        self.is_blank(*first).map(|_| *first)
    }

    fn compact(&mut self, list: Id) -> Option<Id> {
        let Node::Tuple(items) = self.graph.node(list).clone() else { return None };
        let mut kept = Vec::new();
        for item in items.iter() {
            kept.extend((!self.is_blank(*item)?).then_some(*item));
        }
        self.spend(items.len());
        Some(self.graph.tuple(kept))
    }

    fn element(&self, list: Id, index: Id) -> Option<Id> {
        let Node::Tuple(items) = self.graph.node(list) else { return None };
        let index = usize::try_from(self.graph.plain_integer(index)?).ok()?;
        Some(items[index.checked_rem(items.len())?])
    }
}
