//! `try` and `can`, whose results depend on errors. Following key by key drops parts that may fail, so here they are kept.

use super::Follower;
use super::graph::{Id, MISSING, Node};
use super::scopes::Environment;
use crate::source::syntax::{Access, Expression, Kind};

impl Follower<'_> {
    pub(super) fn try_each(&mut self, arguments: &[Expression], environment: &Environment) -> Id {
        let mut candidates = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let is_last = index + 1 == arguments.len();
            let value = if is_last { self.follow(argument, environment) } else { self.attempt(argument, environment) };
            candidates.extend(Some(value).filter(|value| *value != MISSING));
            if is_reference_or_literal(argument) && self.graph.traits(value).is_plain {
                break;
            }
        }
        match candidates[..] {
            [] => MISSING,
            [only] => only,
            _ => self.graph.operation("try", &candidates),
        }
    }

    /// The value of an expression, together with each part of it that may fail.
    pub(super) fn attempt(&mut self, expression: &Expression, environment: &Environment) -> Id {
        if is_reference_or_literal(expression) {
            return self.follow(expression, environment);
        }
        let outer = self.may_fail.replace(Vec::new());
        let value = self.follow(expression, environment);
        let mut parts = std::mem::replace(&mut self.may_fail, outer).unwrap_or_default();
        parts.push(value);
        if value == MISSING { MISSING } else { self.graph.operation("attempt", &parts) }
    }

    pub(super) fn note_if_it_may_fail(&mut self, value: Id) {
        let may_fail = matches!(
            self.graph.node(value),
            Node::Missing
                | Node::Operation { .. }
                | Node::Element { .. }
                | Node::Attribute { .. }
                | Node::Depends { .. }
        );
        if let Some(parts) = self.may_fail.as_mut().filter(|_| may_fail) {
            parts.push(value);
        }
    }
}

/// Such an expression fails only if what it names is missing.
fn is_reference_or_literal(expression: &Expression) -> bool {
    match &expression.kind {
        Kind::Literal(_) | Kind::Name(_) => true,
        Kind::Traversal { start, steps } => {
            let is_simple = |step: &Access| matches!(step, Access::Key(key) if is_reference_or_literal(key));
            is_reference_or_literal(start) && steps.iter().all(is_simple)
        }
        _ => false,
    }
}
