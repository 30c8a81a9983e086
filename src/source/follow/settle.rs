//! Takes the branch, or the element, that a known attribute of a resource or a data source selects.
//!
//! That attribute may have been unknown at review. So both forms are kept, and the settled one is used only if both plans
//! have one.

use super::Follower;
use super::graph::{Field, Id, MISSING, Node};
use super::unify::Tuples;
use crate::value::Value;

impl Follower<'_> {
    /// `None` if known attributes select nothing in it.
    pub(super) fn settle(&mut self, id: Id) -> Option<Id> {
        if !self.graph.traits(id).reads_objects {
            return None;
        }
        match self.graph.node(id).clone() {
            Node::Conditional { condition, then, otherwise } => {
                let (taken, untaken) = if self.holds(condition)? { (then, otherwise) } else { (otherwise, then) };
                Some(self.unify(taken, |_| untaken))
            }
            Node::Element { collection, key } if self.graph.plain(key).is_none() => {
                let key = self.known_scalar(key)?;
                let step = self.step_for(key)?;
                Some(self.select(collection, &step))
            }
            Node::List { name, items, given } if name == "filter" => {
                let mut kept = Vec::new();
                for (item, condition) in items.iter().zip(given.iter()) {
                    kept.extend((*condition == MISSING || self.holds(*condition)?).then_some(*item));
                }
                Some(self.graph.tuple(kept))
            }
            Node::Object(fields) if fields.iter().any(|field| field.condition.is_some()) => {
                let mut kept = Vec::new();
                for Field { key, value, condition } in fields.iter() {
                    let is_kept = condition.map_or(Some(true), |condition| self.holds(condition))?;
                    kept.extend(is_kept.then(|| (key.clone(), *value)));
                }
                Some(self.graph.object(kept))
            }
            _ => None,
        }
    }

    fn holds(&mut self, condition: Id) -> Option<bool> {
        let known = self.known_scalar(condition)?;
        self.graph.plain_flag(known)
    }

    /// The string, number, boolean or null that it is, given the plan's known attributes.
    fn known_scalar(&mut self, id: Id) -> Option<Id> {
        if self.graph.plain(id).is_some() || !self.graph.traits(id).reads_objects {
            return self.graph.plain(id).map(|_| id);
        }
        if let Some(known) = self.known_scalars.get(&id) {
            return *known;
        }
        let known = self.deeper(|follower| follower.known_scalar_anew(id)).flatten();
        self.known_scalars.insert(id, known);
        known
    }

    fn known_scalar_anew(&mut self, id: Id) -> Option<Id> {
        let known = match self.graph.node(id).clone() {
            Node::Attribute { instance, path } => match self.objects.read(instance, &path) {
                Value::Array(_) | Value::Object(_) | Value::Unknown => return None,
                scalar => {
                    let scalar = self.graph.scalar(scalar);
                    self.loosen(scalar, Tuples::Stay)
                }
            },
            Node::Template(parts) => {
                let parts = self.known_scalars_of(&parts)?;
                self.template(&parts)
            }
            Node::Converted { value, to } => {
                let value = self.known_scalar(value)?;
                self.convert(value, &to)
            }
            Node::Operation { name, parts } => {
                let operands = self.known_scalars_of(&parts)?;
                let flag = self.decide(&name, &operands)?;
                self.graph.scalar(Value::Bool(flag))
            }
            _ => {
                let settled = self.settle(id)?;
                let scalar = self.known_scalar(settled)?;
                self.loosen(scalar, Tuples::Stay)
            }
        };
        self.graph.plain(known).map(|_| known)
    }

    fn known_scalars_of(&mut self, parts: &[Id]) -> Option<Vec<Id>> {
        parts.iter().map(|part| self.known_scalar(*part)).collect()
    }
}
