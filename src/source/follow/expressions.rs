//! What an expression stands for.

use std::collections::BTreeMap;

use super::Follower;
use super::graph::{Field, Holder, Id, MISSING, Node, Position};
use super::scopes::Environment;
use crate::source::Unreadable;
use crate::source::syntax::{self, Access, Conditional, Expression, Item, Kind};
use crate::value::Text;

/// A key, its value, and the condition on which an object has them.
pub struct Pair {
    pub key: Id,
    pub value: Id,
    pub condition: Option<Id>,
}

impl Follower<'_> {
    /// Gives the nodes that `follow` makes this position.
    pub(super) fn at<T>(&mut self, position: Position, follow: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.graph.position, position);
        let result = follow(self);
        self.graph.position = outer;
        result
    }

    /// The same for the position of an item. `name` is what reports call it.
    pub(super) fn in_item<T>(&mut self, item: &Item, name: &Text, follow: impl FnOnce(&mut Self) -> T) -> T {
        let position = self.graph.position_in(Holder::Code { name: name.clone(), file: item.file.clone() }, item.line);
        self.at(position, follow)
    }

    pub(super) fn attribute(&mut self, item: &Item, name: &Text, environment: &Environment) -> Id {
        let Some(expression) = item.expression() else { return MISSING };
        self.lines.add(item);
        self.in_item(item, name, |follower| follower.follow(expression, environment))
    }

    pub(super) fn fail_here(&mut self) -> Id {
        let position = self.graph.position;
        self.fail(match self.graph.holder(position) {
            Holder::Code { file, .. } => Unreadable::Expression { file: file.clone(), line: position.line },
            Holder::Nothing | Holder::RootVariable(_) => Unreadable::Format,
        })
    }

    pub(super) fn follow(&mut self, expression: &Expression, environment: &Environment) -> Id {
        let outer_line = std::mem::replace(&mut self.graph.position.line, expression.line);
        let id = self.deeper(|follower| follower.follow_kind(&expression.kind, environment));
        self.graph.position.line = outer_line;
        let id = id.unwrap_or(MISSING);
        self.note_if_it_may_fail(id);
        id
    }

    pub(super) fn follow_all(&mut self, expressions: &[Expression], environment: &Environment) -> Vec<Id> {
        expressions.iter().map(|expression| self.follow(expression, environment)).collect()
    }

    fn follow_kind(&mut self, kind: &Kind, environment: &Environment) -> Id {
        match kind {
            Kind::Literal(value) => self.graph.scalar(value.clone()),
            Kind::Name(name) => self.reference(name, &[], environment).0,
            Kind::Template(parts) => {
                let parts = self.follow_all(parts, environment);
                self.template(&parts)
            }
            Kind::Tuple(items) => {
                let items = self.follow_all(items, environment);
                self.graph.tuple(items)
            }
            Kind::Object(fields) => {
                let pair = |field: &syntax::Field| {
                    let key = self.follow(&field.key, environment);
                    Pair { key, value: self.follow(&field.value, environment), condition: None }
                };
                let pairs: Vec<_> = fields.iter().map(pair).collect();
                self.object(&pairs)
            }
            Kind::Traversal { start, steps } => {
                let (start, steps) = match &start.kind {
                    Kind::Name(name) => self.reference(name, steps, environment),
                    _ => (self.follow(start, environment), &steps[..]),
                };
                self.traverse(start, steps, environment)
            }
            Kind::Call { name, arguments } if name == "try" => self.try_each(arguments, environment),
            Kind::Call { name, arguments } if name == "can" => {
                let attempts: Vec<_> = arguments.iter().map(|argument| self.attempt(argument, environment)).collect();
                self.graph.operation("can", &attempts)
            }
            Kind::Call { name, arguments } => {
                let arguments = self.follow_all(arguments, environment);
                self.call(name, &arguments)
            }
            Kind::Conditional(conditional) => self.conditional(conditional, environment),
            Kind::For(each) => self.for_expression(each, environment),
        }
    }

    pub(super) fn traverse(&mut self, mut value: Id, mut steps: &[Access], environment: &Environment) -> Id {
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            value = match step {
                Access::Key(key) => {
                    let key = self.follow(key, environment);
                    self.index(value, key)
                }
                Access::Splat(length) => {
                    let (for_each, after) = rest.split_at(rest.len().min(*length));
                    steps = after;
                    self.splat(value, for_each, environment)
                }
            };
        }
        value
    }

    /// Of two equal keys the last wins. The order of distinct ones doesn't count.
    pub(super) fn object(&mut self, pairs: &[Pair]) -> Id {
        let mut fields = BTreeMap::new();
        for Pair { key, value, condition } in pairs {
            let Some(key) = self.graph.plain_text(*key) else { return self.pairs_in_order("object", pairs) };
            let earlier = fields.insert(key.clone(), Field { key, value: *value, condition: *condition });
            if earlier.is_some() && condition.is_some() {
                return self.pairs_in_order("object", pairs);
            }
        }
        self.graph.add(Node::Object(fields.into_values().collect()))
    }

    pub(super) fn pairs_in_order(&mut self, name: &str, pairs: &[Pair]) -> Id {
        let parts: Vec<_> = pairs.iter().flat_map(|it| [it.key, it.value, it.condition.unwrap_or(MISSING)]).collect();
        self.graph.operation(name, &parts)
    }

    fn conditional(&mut self, conditional: &Conditional, environment: &Environment) -> Id {
        let condition = self.follow(&conditional.condition, environment);
        let (taken, untaken) = match self.graph.plain_flag(condition) {
            Some(true) => (&conditional.then, &conditional.otherwise),
            Some(false) => (&conditional.otherwise, &conditional.then),
            None => {
                let then = self.follow(&conditional.then, environment);
                let otherwise = self.follow(&conditional.otherwise, environment);
                return self.graph.add(Node::Conditional { condition, then, otherwise });
            }
        };
        let taken = self.follow(taken, environment);
        self.unify(taken, |follower| follower.follow(untaken, environment))
    }
}
