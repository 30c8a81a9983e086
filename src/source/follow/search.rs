//! Finds the parts of a planned value that the JSON doesn't show, and the code that sets each.

use super::Follower;
use super::effects::FollowedArgument;
use super::graph::{Id, Node};
use crate::plan::Purpose;
use crate::value::{Path, Step, Value};
use std::collections::BTreeSet;

/// If the plan has null for the result of one of these, the argument is write-only.
const NEVER_EMPTY: [&str; 8] =
    ["jsonencode", "yamlencode", "base64encode", "format", "file", "filebase64", "templatefile", "coalesce"];

/// Walks an effect's planned value and its code side by side.
pub struct Search {
    path: Path,
    /// With `ignore_changes`, a null in the plan may be an old value, and is no sign of a write-only argument.
    may_keep_old_values: bool,
    /// A value that was unknown at review may be known by now, so all that the code sets is recorded.
    pub may_be_known_since: bool,
    pub found: Vec<FollowedArgument>,
}

impl Search {
    pub fn new(may_keep_old_values: bool) -> Self {
        Self { path: Path::new(), may_keep_old_values, may_be_known_since: false, found: Vec::new() }
    }
}

impl Follower<'_> {
    /// Only an apply makes a value known, and only one that reads a resource or a data source.
    pub(super) fn may_be_known_since(&self, code: Id) -> bool {
        self.graph.traits(code).reads_objects && !self.plan.state.objects.is_empty()
    }

    pub(super) fn search_arguments(&mut self, planned: &Value, arguments: Id, search: &mut Search) {
        let Node::Object(fields) = self.graph.node(arguments).clone() else { return };
        for field in fields.iter() {
            search.path.push(Step::Key(field.key.clone()));
            self.search(planned.at(&search.path).unwrap_or(&Value::Null), field.value, search);
            search.path.pop();
        }
    }

    /// Goes down as far as each part of the value can be told to come from one part of the code.
    pub(super) fn search(&mut self, planned: &Value, code: Id, search: &mut Search) {
        if self.graph.is_unset(code) || !self.spend(1) {
            return;
        }
        let may_be_known_since = search.may_be_known_since;
        let mut add = |purpose| search.found.push(FollowedArgument { path: search.path.clone(), purpose, value: code });
        let lone_block = match self.graph.node(code) {
            Node::Tuple(items) if items.len() == 1 => Some(items[0]),
            _ => None,
        };
        let parts: Vec<_> = match (planned, lone_block) {
            (Value::Object(_), Some(block)) => return self.search(planned, block, search),
            (Value::Object(fields), None) if !self.may_be_list(code) => {
                let may_matter =
                    |field: &Value| may_be_known_since || field.any(&|it| matches!(it, Value::Unknown | Value::Null));
                let fields = fields.iter().filter(|(_, field)| may_matter(field));
                let steps = fields.map(|(key, field)| (Step::Key(key.clone()), field));
                steps.map(|(step, field)| (self.select(code, &step), step, field)).collect()
            }
            (Value::Array(items), Some(block)) if items.len() == 1 => vec![(block, Step::Index(0), &items[0])],
            // A block in a `.tf.json` file.
            (Value::Array(items), None) if items.len() == 1 && matches!(self.graph.node(code), Node::Object(_)) => {
                vec![(code, Step::Index(0), &items[0])]
            }
            // Longer arrays count whole: a set doesn't keep the order of the code.
            _ if self.hides_something(planned, code, search.path.last(), search.may_keep_old_values) => {
                return add(Purpose::Hidden);
            }
            _ => Vec::new(),
        };
        if may_be_known_since {
            add(Purpose::Known);
        }
        for (code, step, planned) in parts {
            search.path.push(step);
            self.search(planned, code, search);
            search.path.pop();
        }
    }

    fn may_be_list(&mut self, code: Id) -> bool {
        self.alternatives(vec![code])
            .iter()
            .any(|id| matches!(self.graph.node(*id), Node::Tuple(_) | Node::List { .. }))
    }

    /// Takes conditionals apart.
    fn alternatives(&mut self, mut unvisited: Vec<Id>) -> Vec<Id> {
        let mut found = Vec::new();
        while let Some(id) = unvisited.pop().filter(|_| self.spend(1)) {
            match self.graph.node(id) {
                Node::Conditional { then, otherwise, .. } => unvisited.extend([then, otherwise]),
                Node::Depends { value, .. } => unvisited.push(*value),
                _ => found.push(id),
            }
        }
        found
    }

    /// Whether the code sets something in `planned` that is unknown or write-only.
    fn hides_something(&mut self, planned: &Value, code: Id, name: Option<&Step>, may_keep_old_values: bool) -> bool {
        let is_write_only = |name: Option<&Step>| matches!(name, Some(Step::Key(name)) if name.ends_with("_wo") || name == "sensitive_body");
        let is_ephemeral = self.graph.traits(code).is_ephemeral;
        if *planned == Value::Null {
            let is_set = match self.graph.node(code) {
                Node::Operation { name, .. } => NEVER_EMPTY.contains(&name.as_str()),
                _ => self.graph.is_null(code) == Some(false) && !self.graph.is_empty(code),
            };
            return is_write_only(name) || is_ephemeral || is_set && !may_keep_old_values;
        }
        let mut hidden_keys = BTreeSet::new();
        planned.leaves(&mut Path::new(), &mut |path, leaf| {
            if *leaf == Value::Unknown || *leaf == Value::Null && (is_ephemeral || is_write_only(path.last())) {
                hidden_keys.insert(path.iter().filter(|step| matches!(step, Step::Key(_))).cloned().collect::<Path>());
            }
        });
        hidden_keys.iter().any(|keys| self.sets(code, keys))
    }

    /// Whether the code may set these keys, in any element of any list along the way.
    fn sets(&mut self, code: Id, keys: &[Step]) -> bool {
        let mut candidates = vec![code];
        for key in keys {
            let mut selected = Vec::new();
            while !candidates.is_empty() {
                for id in self.alternatives(std::mem::take(&mut candidates)) {
                    match self.graph.node(id) {
                        Node::Tuple(items) | Node::List { items, .. } => candidates.extend(items.iter()),
                        _ => selected.push(self.select(id, key)),
                    }
                }
            }
            candidates = selected;
        }
        candidates.iter().any(|id| !self.graph.is_unset(*id))
    }
}
