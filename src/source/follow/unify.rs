//! Terraform gives both results of a conditional one type, and so the elements of a `list(any)`. A number may become a
//! string that way, and a tuple a set. Where that may have happened, nothing is decided by the type.

use foldhash::HashMap;

use super::Follower;
use super::graph::{Field, Id, MISSING, Node, Traits};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tuples {
    Stay,
    MayBecomeSets,
}

pub type Loosened = HashMap<(Id, Tuples), Id>;

/// The name of an operation. A set has another order than its tuple, and its members are their own keys.
pub const LIST_OR_SET: &str = "list or set";

impl Follower<'_> {
    /// The result that a conditional takes. `untaken` follows the other one.
    pub(super) fn unify(&mut self, taken: Id, untaken: impl FnOnce(&mut Self) -> Id) -> Id {
        let taken_node = self.graph.node(taken).clone();
        if !matches!(taken_node, Node::Scalar(Value::Number(_) | Value::Bool(_))) && !has_elements(&taken_node) {
            return taken;
        }
        let untaken = untaken(self);
        match (taken_node, self.graph.node(untaken)) {
            (_, Node::Scalar(Value::Null)) => taken,
            (Node::Scalar(ours), Node::Scalar(theirs))
                if is_same_type(&ours, theirs) && !self.graph.traits(untaken).is_loose =>
            {
                taken
            }
            (Node::Scalar(_), Node::Scalar(Value::String(_)) | Node::Joined { .. } | Node::Template(_)) => {
                self.at(self.graph.position_of(taken), |follower| follower.template(&[taken]))
            }
            (Node::Tuple(items), Node::Tuple(_) | Node::List { .. }) => {
                let tuples = self.tuples_beside(&[taken, untaken]);
                let items: Vec<_> = items.iter().map(|item| self.loosen(*item, tuples)).collect();
                self.at(self.graph.position_of(taken), |follower| follower.graph.tuple(items))
            }
            _ => self.loosen(taken, self.tuples_beside(&[taken, untaken])),
        }
    }

    pub(super) fn tuples_beside(&self, values: &[Id]) -> Tuples {
        if values.iter().any(|value| self.graph.traits(*value).may_hold_set) {
            Tuples::MayBecomeSets
        } else {
            Tuples::Stay
        }
    }

    /// The same value, as it may be after a conversion.
    pub(super) fn loosen(&mut self, value: Id, tuples: Tuples) -> Id {
        if let Some(known) = self.loosened.get(&(value, tuples)) {
            return *known;
        }
        let position = self.graph.position_of(value);
        let loose = self.at(position, |it| it.deeper(|it| it.loosen_anew(value, tuples))).unwrap_or(MISSING);
        self.loosened.extend([((value, tuples), loose), ((loose, tuples), loose)]);
        loose
    }

    fn loosen_anew(&mut self, value: Id, tuples: Tuples) -> Id {
        let node = match self.graph.node(value).clone() {
            scalar @ Node::Scalar(Value::Number(_) | Value::Bool(_)) => {
                return self.graph.add_with(scalar, Traits { is_loose: true, ..Traits::NONE });
            }
            node if !has_elements(&node) => return value,
            Node::Tuple(_) if tuples == Tuples::MayBecomeSets => return self.graph.operation(LIST_OR_SET, &[value]),
            Node::Tuple(items) => Node::Tuple(items.iter().map(|item| self.loosen(*item, tuples)).collect()),
            Node::Merge(maps) => Node::Merge(maps.iter().map(|map| self.loosen(*map, tuples)).collect()),
            Node::Object(fields) => {
                let loosen = |field: &Field| Field { value: self.loosen(field.value, tuples), ..field.clone() };
                Node::Object(fields.iter().map(loosen).collect())
            }
            Node::Conditional { condition, then, otherwise } => Node::Conditional {
                condition,
                then: self.loosen(then, tuples),
                otherwise: self.loosen(otherwise, tuples),
            },
            _ => return self.graph.operation("converted", &[value]),
        };
        self.graph.add(node)
    }
}

/// Whether a plainly known value can be selected from it.
fn has_elements(node: &Node) -> bool {
    match node {
        Node::Tuple(items) => !items.is_empty(),
        Node::Object(fields) => !fields.is_empty(),
        Node::Merge(_) | Node::Conditional { .. } | Node::Outputs(_) | Node::Instances(_) => true,
        _ => false,
    }
}

fn is_same_type(one: &Value, other: &Value) -> bool {
    std::mem::discriminant(one) == std::mem::discriminant(other)
}
