//! Follows a value key by key, so that `local.settings.db` depends on that part alone.

use std::rc::Rc;

use foldhash::HashMap;
use smol_str::format_smolstr;

use super::Follower;
use super::graph::{Field, Id, MISSING, Node, field};
use super::objects::{InstanceId, Part};
use super::scopes::Which;
use super::types::Shape;
use super::unify::LIST_OR_SET;
use crate::value::{Step, Text, Value};

/// Many instances select from one shared value, and many paths may lead to one node.
#[derive(Default)]
pub struct Selections {
    of_value: HashMap<(Id, Step), Id>,
    of_each_element: HashMap<(Id, Step), Option<Id>>,
}

/// A path this long reads no attribute of any schema, and each step copies it.
const MAX_PATH: usize = 128;

pub fn name_of(step: &Step) -> Text {
    match step {
        Step::Key(key) => key.clone(),
        Step::Index(index) => format_smolstr!("{index}"),
    }
}

impl Follower<'_> {
    /// `collection[key]`.
    pub(super) fn index(&mut self, collection: Id, key: Id) -> Id {
        match (self.step_for(key), self.graph.node(collection).clone()) {
            (Some(step), _) => self.select(collection, &step),
            (None, Node::Missing) => MISSING,
            (None, Node::Instances(call)) => {
                let keys = self.repetition_of_call(&call);
                let on = self.graph.operation("instance", &[key, keys]);
                let value = self.outputs(&call, Which::Any);
                self.graph.add(Node::Depends { on, value })
            }
            (None, _) => self.graph.add(Node::Element { collection, key }),
        }
    }

    pub(super) fn step_for(&self, key: Id) -> Option<Step> {
        match self.graph.plain_integer(key) {
            Some(index) => usize::try_from(index).ok().map(Step::Index),
            None => self.graph.plain_text(key).map(Step::Key),
        }
    }

    pub(super) fn select(&mut self, id: Id, step: &Step) -> Id {
        match self.graph.node(id).clone() {
            Node::Missing | Node::Scalar(_) | Node::Joined { .. } | Node::Template(_) => MISSING,
            Node::Object(fields) => field(&fields, &name_of(step)).map_or(MISSING, |field| self.field_value(field)),
            Node::Tuple(items) => match name_of(step).parse::<usize>() {
                Ok(index) => items.get(index).copied().unwrap_or(MISSING),
                Err(_) => self.opaque_element(id, step),
            },
            node => {
                if let Some(known) = self.selections.of_value.get(&(id, step.clone())) {
                    return *known;
                }
                let selected = self.deeper(|follower| follower.select_through(id, node, step)).unwrap_or(MISSING);
                self.selections.of_value.insert((id, step.clone()), selected);
                selected
            }
        }
    }

    pub(super) fn field_value(&mut self, field: &Field) -> Id {
        field.condition.map_or(field.value, |on| self.graph.add(Node::Depends { on, value: field.value }))
    }

    fn select_through(&mut self, id: Id, node: Node, step: &Step) -> Id {
        let selected = match node {
            Node::Conditional { condition, then, otherwise } => {
                let then = self.select(then, step);
                let otherwise = self.select(otherwise, step);
                if then == MISSING && otherwise == MISSING {
                    return MISSING;
                }
                Node::Conditional { condition, then, otherwise }
            }
            Node::Depends { on, value } => match self.select(value, step) {
                MISSING => return MISSING,
                value => Node::Depends { on, value },
            },
            Node::Element { collection, key } => match self.select_in_each(collection, step) {
                Some(collection) => Node::Element { collection, key },
                None => return self.opaque_element(id, step),
            },
            Node::Attribute { instance, path } if path.len() < MAX_PATH => {
                return self.extend_attribute(id, instance, &path, &[Part::Step(step.clone())]);
            }
            Node::Outputs(scope) => {
                let output = format_smolstr!("output.{}", name_of(step));
                let is_declared = self.scopes.get(scope).module.block(&output).is_some();
                return if is_declared { self.refer_to(scope, &output) } else { MISSING };
            }
            Node::Instances(call) => return self.instance_of_call(&call, step),
            Node::Merge(maps) => return self.select_in_merge(&maps, step),
            Node::Converted { value, to } => match self.select_converted(value, &to, step) {
                Some(selected) => return selected,
                None => return self.opaque_element(id, step),
            },
            _ => return self.opaque_element(id, step),
        };
        self.graph.add(selected)
    }

    fn opaque_element(&mut self, collection: Id, step: &Step) -> Id {
        let key = match step {
            Step::Key(key) => self.graph.string(key.clone()),
            Step::Index(_) => self.graph.scalar(Value::Number(name_of(step))),
        };
        self.graph.add(Node::Element { collection, key })
    }

    pub(super) fn extend_attribute(&mut self, id: Id, instance: InstanceId, path: &[Part], more: &[Part]) -> Id {
        let path = [path, more].concat().into();
        self.graph.add_with(Node::Attribute { instance, path }, self.graph.traits(id))
    }

    /// A collection with the same keys, that has only this part of each element.
    fn select_in_each(&mut self, collection: Id, step: &Step) -> Option<Id> {
        let memo = (collection, step.clone());
        if let Some(known) = self.selections.of_each_element.get(&memo) {
            return *known;
        }
        let selected = self.deeper(|follower| follower.select_in_each_anew(collection, step)).flatten();
        self.selections.of_each_element.insert(memo, selected);
        selected
    }

    fn select_in_each_anew(&mut self, collection: Id, step: &Step) -> Option<Id> {
        let node = match self.graph.node(collection).clone() {
            Node::Tuple(items) if self.spend(items.len()) => {
                Node::Tuple(items.iter().map(|item| self.select(*item, step)).collect())
            }
            Node::Object(fields) if self.spend(fields.len()) => {
                let select = |field: &Field| Field { value: self.select(field.value, step), ..field.clone() };
                Node::Object(fields.iter().map(select).collect())
            }
            Node::Conditional { condition, then, otherwise } => {
                let then = self.select_in_each(then, step)?;
                Node::Conditional { condition, then, otherwise: self.select_in_each(otherwise, step)? }
            }
            Node::Depends { on, value } => Node::Depends { on, value: self.select_in_each(value, step)? },
            Node::Attribute { instance, path } if path.len() < MAX_PATH => {
                let more = [Part::Each, Part::Step(step.clone())];
                let is_spread = path.iter().any(|part| matches!(part, Part::Each));
                return Some(self.extend_attribute(collection, instance, &path, &more[usize::from(is_spread)..]));
            }
            _ => return None,
        };
        Some(self.graph.add(node))
    }

    /// The last map that has the key wins, so the maps before one that is certain to have it don't count.
    fn select_in_merge(&mut self, maps: &Rc<[Id]>, step: &Step) -> Id {
        let mut candidates = Vec::new();
        for map in maps.iter().rev() {
            candidates.extend(Some(self.select(*map, step)).filter(|selected| *selected != MISSING));
            if self.certainly_has(*map, step) {
                break;
            }
        }
        match candidates[..] {
            [] => MISSING,
            [only] => only,
            _ => self.graph.operation("first that exists", &candidates),
        }
    }

    pub(super) fn certainly_has(&self, map: Id, step: &Step) -> bool {
        let Node::Object(fields) = self.graph.node(map) else { return false };
        field(fields, &name_of(step)).is_some_and(|field| field.condition.is_none())
    }

    /// `each.value`. The instance exists, so whatever decides that doesn't count.
    pub(super) fn each_value(&mut self, collection: Id, key: Id) -> Id {
        match self.deeper(|follower| follower.existing_element(collection, key)) {
            // An instance that the plan removes, or a key that was not understood.
            Some(MISSING) | None => self.graph.add(Node::Element { collection, key }),
            Some(value) => value,
        }
    }

    fn existing_element(&mut self, collection: Id, key: Id) -> Id {
        let inner = |follower: &mut Self, id| follower.deeper(|it| it.existing_element(id, key)).unwrap_or(MISSING);
        match (self.graph.node(collection).clone(), self.graph.plain_text(key)) {
            (Node::Object(fields), Some(name)) => field(&fields, &name).map_or(MISSING, |field| field.value),
            // `for_each` takes only maps and sets, and a member of a set is its own key.
            (Node::Tuple(items), _) if !items.is_empty() => key,
            (Node::Tuple(_), _) => MISSING,
            (Node::Operation { name, .. }, _) if SET_FUNCTIONS.contains(&name.as_str()) => key,
            (Node::Converted { value, to }, _) => match &to.shape {
                Shape::Set(_) => key,
                Shape::Map(element) => {
                    let part = inner(self, value);
                    self.convert_element(part, value, element)
                }
                _ => self.index(collection, key),
            },
            (Node::Depends { on, value }, _) => match inner(self, value) {
                value if value == key || value == MISSING => value,
                value => self.graph.add(Node::Depends { on, value }),
            },
            (Node::Conditional { condition, then, otherwise }, _) => {
                match (inner(self, then), inner(self, otherwise)) {
                    (only, MISSING) | (MISSING, only) => only,
                    (then, otherwise) if then == otherwise => then,
                    (then, otherwise) => self.graph.add(Node::Conditional { condition, then, otherwise }),
                }
            }
            _ => self.index(collection, key),
        }
    }
}

const SET_FUNCTIONS: [&str; 6] = ["toset", "setunion", "setsubtract", "setintersection", "fileset", LIST_OR_SET];
