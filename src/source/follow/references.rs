//! What `var.a`, `local.a`, `module.a`, `aws_vpc.a` and the like refer to.

use smol_str::format_smolstr;

use super::Follower;
use super::graph::{Holder, Id, MISSING, Node, Traits};
use super::objects::{InstanceId, ModuleId};
use super::scopes::{Call, Environment, ScopeId, Which};
use crate::source::Unreadable;
use crate::source::syntax::{Access, Body, Kind};
use crate::value::{Step, Text, Value, lookup};

/// The folder that the code was checked out in, which differs from job to job.
pub const WORKING_FOLDER: &str = "path.cwd";

const EPHEMERAL: Traits = Traits { is_ephemeral: true, ..Traits::NONE };

impl Follower<'_> {
    /// Returns what the name and the first steps refer to, and the other steps.
    pub(super) fn reference<'s>(
        &mut self,
        name: &Text,
        steps: &'s [Access],
        environment: &Environment,
    ) -> (Id, &'s [Access]) {
        if let Some(bound) = environment.get(name) {
            return (bound, steps);
        }
        let word = |at: usize| match steps.get(at)? {
            Access::Key(key) if matches!(key.kind, Kind::Literal(_)) => key.word(),
            _ => None,
        };
        let (address, rest) = match (name.as_str(), word(0), word(1)) {
            ("data" | "ephemeral", Some(kind), Some(label)) => (format_smolstr!("{name}.{kind}.{label}"), &steps[2..]),
            ("resource", Some(kind), Some(label)) => (format_smolstr!("{kind}.{label}"), &steps[2..]),
            (_, Some(label), _) => (format_smolstr!("{name}.{label}"), &steps[1..]),
            (_, None, _) => return (self.fail_here(), &[]),
        };
        (self.refer_to(environment.scope, &address), rest)
    }

    pub(super) fn refer_to(&mut self, scope: ScopeId, address: &Text) -> Id {
        match (address.as_str(), self.workspace) {
            ("path.module", _) => self.graph.string(self.scopes.get(scope).module.folder.clone()),
            ("path.root", _) => self.graph.string("."),
            ("path.cwd", _) => self.graph.operation(WORKING_FOLDER, &[]),
            ("terraform.workspace" | "tofu.workspace", Some(workspace)) => self.graph.string(workspace),
            ("terraform.applying" | "tofu.applying", _) => {
                self.graph.add_with(Node::Operation { name: "applying".into(), parts: [].into() }, EPHEMERAL)
            }
            _ => self.named(scope, address, |follower| follower.declared(scope, address)),
        }
    }

    /// Follows each name of a module instance once.
    pub(super) fn named(&mut self, scope: ScopeId, name: &Text, follow: impl FnOnce(&mut Self) -> Id) -> Id {
        let key = (scope, name.clone());
        match self.scopes.named.get(&key) {
            Some(Some(known)) => *known,
            // It refers to itself.
            Some(None) => self.fail_here(),
            None => {
                self.scopes.named.insert(key.clone(), None);
                // An error in a named value fails the plan, even inside `try`.
                let may_fail = self.may_fail.take();
                let id = self.deeper(follow).unwrap_or(MISSING);
                self.may_fail = may_fail;
                self.scopes.named.insert(key, Some(id));
                id
            }
        }
    }

    fn declared(&mut self, scope: ScopeId, address: &Text) -> Id {
        let module = self.scopes.module_of(scope);
        let (kind, name) = address.split_once('.').unwrap_or_default();
        if let ("local", Some(local)) = (kind, module.locals.get(name)) {
            return self.attribute(local, address, &Environment::of(scope));
        }
        let Some(block) = module.block(address) else { return self.fail(Unreadable::Undeclared(address.clone())) };
        match kind {
            "var" => self.variable(scope, address, block),
            "output" => match block.attribute("value") {
                Some(value) => self.attribute(value, address, &Environment::of(scope)),
                None => self.fail(Unreadable::Undeclared(address.clone())),
            },
            "module" => self.module_value(&Call { caller: scope, address: address.clone() }, block),
            "ephemeral" => self.ephemeral_resource(scope, address, block),
            _ => self.resource(scope, address, block),
        }
    }

    fn variable(&mut self, scope: ScopeId, address: &Text, block: &Body) -> Id {
        let name = &address["var.".len()..];
        let given = match self.scopes.get(scope).called_by.clone() {
            None if block.flag("ephemeral") == Some(true) => {
                return self.graph.add_with(Node::EphemeralVariable(name.into()), EPHEMERAL);
            }
            None => lookup(&self.plan.variables, name).map(|value| {
                let position = self.graph.position_in(Holder::RootVariable(name.into()), 0);
                self.at(position, |follower| follower.data(value))
            }),
            Some((call, which)) => self.module_argument(&call, &which, name),
        };
        let default = |follower: &mut Self| {
            let name = format_smolstr!("the default of {address}");
            block.attribute("default").map(|default| follower.attribute(default, &name, &Environment::of(scope)))
        };
        let to = self.type_of(scope, address, block);
        match given {
            None => default(self).map_or(MISSING, |default| self.convert(default, &to)),
            Some(given) if block.flag("nullable") == Some(false) => {
                let default = default(self);
                self.convert_or(given, default, &to)
            }
            Some(given) => self.convert(given, &to),
        }
    }

    fn module_argument(&mut self, call: &Call, which: &Which, name: &str) -> Option<Id> {
        let caller = self.scopes.module_of(call.caller);
        let block = caller.block(&call.address)?;
        let escaped = || block.blocks("_").find_map(|escape| escape.body()?.attribute(name));
        let argument = escaped().or_else(|| block.attribute(name))?;
        let environment = self.inside_call(call, which);
        Some(self.attribute(argument, &format_smolstr!("{}.{name}", call.address), &environment))
    }

    fn data(&mut self, value: &Value) -> Id {
        self.spend(1);
        match value {
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| self.data(item)).collect();
                self.graph.tuple(items)
            }
            Value::Object(fields) => {
                let fields: Vec<_> = fields.iter().map(|(key, field)| (key.clone(), self.data(field))).collect();
                self.graph.object(fields)
            }
            scalar => self.graph.scalar(scalar.clone()),
        }
    }

    /// No plan holds its result, so it stands for its arguments and its provider's settings.
    fn ephemeral_resource(&mut self, scope: ScopeId, address: &Text, block: &Body) -> Id {
        let repetition = self.repetition(scope, address, block);
        let environment =
            self.inside(scope, address, block, if repetition.is_some() { &Which::Any } else { &Which::Only });
        let arguments = self.arguments(block, address, &environment);
        let provider = self.provider_target(address, block, &environment);
        let parts = repetition.into_iter().chain([arguments, provider]).collect();
        self.graph.add_with(Node::Operation { name: address.clone(), parts }, EPHEMERAL)
    }

    fn resource(&mut self, scope: ScopeId, address: &Text, block: &Body) -> Id {
        let scope = self.scopes.get(scope);
        let modules = scope.objects.clone();
        if !scope.is_several {
            return self.instances(modules.first().copied(), address, block);
        }
        let mut by_module = Vec::new();
        for module in modules {
            if !self.objects.instances_of(module, address).is_empty() {
                by_module.push((self.objects.address_of(module).into(), self.instances(Some(module), address, block)));
            }
        }
        let collection = self.graph.object(by_module);
        let key = self.graph.operation("this module instance", &[]);
        self.graph.add(Node::Element { collection, key })
    }

    fn instances(&mut self, module: Option<ModuleId>, address: &Text, block: &Body) -> Id {
        let mut instances = module.map_or(Vec::new(), |module| self.objects.instances_of(module, address).to_vec());
        instances.sort_by(|a, b| self.objects.instance(*a).key.cmp(&self.objects.instance(*b).key));
        self.spend(instances.len());
        let keys: Vec<_> = instances.iter().map(|id| self.objects.instance(*id).key.clone()).collect();
        let values: Vec<_> = instances.into_iter().map(|id| self.whole_instance(id)).collect();
        let is_counted = block.attribute("count").is_some();
        let is_numbered = keys.iter().enumerate().all(|(at, key)| *key == Some(Step::Index(at)));
        let name = |key: &Option<Step>| match key {
            Some(Step::Key(key)) if key != "*" => Some(key.clone()),
            _ => None,
        };
        match keys.iter().map(name).collect::<Option<Vec<_>>>() {
            _ if is_counted && is_numbered => self.graph.tuple(values),
            Some(names) if block.attribute("for_each").is_some() => self.graph.object(names.into_iter().zip(values)),
            _ if keys == [None] => values[0],
            // The plan removes it, defers it, or leaves some instances out.
            _ => self.graph.operation(address.clone(), &values),
        }
    }

    fn whole_instance(&mut self, instance: InstanceId) -> Id {
        let traits = Traits { reads_objects: true, ..Traits::NONE };
        self.graph.add_with(Node::Attribute { instance, path: [].into() }, traits)
    }
}
