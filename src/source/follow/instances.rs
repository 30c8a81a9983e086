//! The instances that `count` and `for_each` make of a module call or another block.

use super::Follower;
use super::graph::{Field, Id, Node, Traits};
use super::scopes::{Call, Environment, ScopeId, Which};
use crate::source::Unreadable;
use crate::source::syntax::Body;
use crate::value::{Step, Text, Value};

/// Outputs are followed only when they are read, so this is not known before.
const MAY_READ_OBJECTS: Traits = Traits { reads_objects: true, ..Traits::NONE };

impl Follower<'_> {
    /// What `module.NAME` stands for.
    pub(super) fn module_value(&mut self, call: &Call, block: &Body) -> Id {
        let Some(repetition) = self.repetition(call.caller, &call.address, block) else {
            return self.outputs(call, Which::Only);
        };
        match (self.graph.node(repetition).clone(), self.graph.plain_integer(repetition)) {
            (Node::Object(fields), _) => {
                let instance = |field: &Field| Field {
                    value: self.outputs(call, Which::Key(Step::Key(field.key.clone()))),
                    ..field.clone()
                };
                let fields = fields.iter().map(instance).collect();
                self.graph.add(Node::Object(fields))
            }
            (_, Some(count @ 0..)) if self.spend(count as usize) => {
                let instances: Vec<_> =
                    (0..count as usize).map(|index| self.outputs(call, Which::Key(Step::Index(index)))).collect();
                self.graph.tuple(instances)
            }
            _ => self.graph.add_with(Node::Instances(call.clone()), MAY_READ_OBJECTS),
        }
    }

    pub(super) fn outputs(&mut self, call: &Call, which: Which) -> Id {
        match self.called_scope(call, which) {
            Some(scope) => self.graph.add_with(Node::Outputs(scope), MAY_READ_OBJECTS),
            None => self.fail(Unreadable::Undeclared(call.address.clone())),
        }
    }

    /// One instance of a call whose keys are not plainly known.
    pub(super) fn instance_of_call(&mut self, call: &Call, step: &Step) -> Id {
        let module = self.scopes.module_of(call.caller);
        let is_counted = module.block(&call.address).is_some_and(|block| block.attribute("count").is_some());
        let key = match (step, is_counted) {
            (Step::Index(index), false) => Step::Key(index.to_string().into()),
            (Step::Key(key), true) => key.parse().map_or_else(|_| step.clone(), Step::Index),
            _ => step.clone(),
        };
        let value = self.outputs(call, Which::Key(key));
        let is_proven = match self.graph.node(value) {
            Node::Outputs(scope) => !self.scopes.get(*scope).is_several && !self.scopes.get(*scope).objects.is_empty(),
            _ => false,
        };
        if is_proven {
            return value;
        }
        let on = self.repetition_of_call(call);
        self.graph.add(Node::Depends { on, value })
    }

    pub(super) fn repetition_of_call(&mut self, call: &Call) -> Id {
        let module = self.scopes.module_of(call.caller);
        let repetition =
            module.block(&call.address).and_then(|block| self.repetition(call.caller, &call.address, block));
        repetition.unwrap_or(super::graph::MISSING)
    }

    /// The `count` or the `for_each` of a block.
    pub(super) fn repetition(&mut self, scope: ScopeId, address: &str, block: &Body) -> Option<Id> {
        let item = block.attribute("for_each").or_else(|| block.attribute("count"))?;
        let name = Text::from(format!("{address}.{}", item.name));
        Some(self.named(scope, &name, |follower| follower.attribute(item, &name, &Environment::of(scope))))
    }

    /// The environment inside one instance of a block, with `each` or `count`.
    pub(super) fn inside(&mut self, scope: ScopeId, address: &str, block: &Body, which: &Which) -> Environment {
        let key = match which {
            Which::Only => return Environment::of(scope),
            Which::Key(Step::Key(key)) => self.graph.string(key.clone()),
            Which::Key(Step::Index(index)) => self.graph.scalar(Value::Number(index.to_string().into())),
            Which::Any => self.graph.operation(format!("a key of {address}"), &[]),
        };
        self.inside_with_key(scope, address, block, key)
    }

    pub(super) fn inside_with_key(&mut self, scope: ScopeId, address: &str, block: &Body, key: Id) -> Environment {
        let collection = block.attribute("for_each").and_then(|_| self.repetition(scope, address, block));
        let value = collection.map_or(key, |collection| self.each_value(collection, key));
        let each = self.graph.object([("key".into(), key), ("value".into(), value)]);
        let count = self.graph.object([("index".into(), key)]);
        Environment::of(scope).with("each", each).with("count", count)
    }

    /// The environment of the arguments that a module instance gets, and its block.
    pub(super) fn inside_call(&mut self, call: &Call, which: &Which) -> Environment {
        let module = self.scopes.module_of(call.caller);
        self.inside(call.caller, &call.address, module.block(&call.address).unwrap_or(&Body::default()), which)
    }
}
