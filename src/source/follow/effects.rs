//! Finds the expressions behind an effect that its JSON can't show.

use std::collections::BTreeSet;

use smol_str::format_smolstr;

use super::Follower;
use super::graph::{Id, Node};
use super::objects::{calls_in, instance_key};
use super::scopes::{Call, ROOT, ScopeId, Which};
use crate::plan::{Action, Address, Effect, Kind, Purpose};
use crate::rules::{Equivalence, Rules};
use crate::source::syntax::{Body, Item};
use crate::source::{Found, Unreadable};
use crate::value::{Path, Step, Text, Value};

/// If the plan has null for the result of one of these, the argument is write-only.
const NEVER_EMPTY: [&str; 8] =
    ["jsonencode", "yamlencode", "base64encode", "format", "file", "filebase64", "templatefile", "coalesce"];

#[derive(Default)]
pub struct FollowedEffect {
    pub arguments: Vec<FollowedArgument>,
    /// An index into [`super::providers::Providers::followed`].
    pub provider: Option<usize>,
}

pub struct FollowedArgument {
    pub path: Path,
    pub purpose: Purpose,
    pub value: Id,
}

/// Walks an effect's planned value and its code side by side.
struct Search {
    path: Path,
    /// With `ignore_changes`, a null in the plan may be an old value, and is no sign of a write-only argument.
    may_keep_old_values: bool,
    /// A value that was unknown at review may be known by now, so all that the code sets is recorded.
    may_be_known_since: bool,
    found: Vec<FollowedArgument>,
}

impl Search {
    fn new(may_keep_old_values: bool) -> Self {
        Self { path: Path::new(), may_keep_old_values, may_be_known_since: false, found: Vec::new() }
    }
}

impl Follower<'_> {
    pub(super) fn effect(&mut self, effect: &Effect) -> FollowedEffect {
        match effect.kind {
            Kind::Output if effect.action != Action::Delete => {
                let value = self.refer_to(ROOT, &effect.address);
                let mut search = Search { may_be_known_since: self.may_be_known_since(value), ..Search::new(true) };
                self.search(&effect.after, value, &mut search);
                FollowedEffect { arguments: search.found, provider: None }
            }
            Kind::Resource | Kind::Deferred | Kind::Invocation | Kind::Drift => self.resource_effect(effect),
            Kind::Output | Kind::Unrecognised => FollowedEffect::default(),
        }
    }

    /// The root module, then each module instance down to `module`, as far as the code still calls them.
    pub(super) fn scopes_along(&mut self, module: &str) -> Vec<ScopeId> {
        let mut scopes = vec![ROOT];
        for step in calls_in(module) {
            let call = Call { caller: scopes[scopes.len() - 1], address: format_smolstr!("module.{}", step.name) };
            let Some(scope) = self.called_scope(&call, step.key.into()) else { break };
            scopes.push(scope);
        }
        scopes
    }

    fn resource_effect(&mut self, effect: &Effect) -> FollowedEffect {
        let address = Address::parse(&effect.address);
        let resource = Text::from(address.resource);
        let which = Which::from(instance_key(&address));
        let scopes = self.scopes_along(address.module);
        let scope = scopes[scopes.len() - 1];
        let module = self.scopes.module_of(scope);
        let is_called = scopes.len() > calls_in(address.module).count();
        let has_arguments = effect.kind != Kind::Drift && !matches!(effect.after, Value::Null);
        let Some(block) = module.block(&resource).filter(|_| is_called) else {
            if has_arguments && effect.action != Action::Keep {
                self.fail(Unreadable::Undeclared(resource));
            }
            return FollowedEffect { arguments: self.removed_provisioners(effect, &scopes, &which), provider: None };
        };

        let environment = self.inside(scope, &resource, block, &which);
        let mut search = Search::new(!effect.action.creates() && ignores_changes(block));
        if has_arguments && effect.action != Action::Keep {
            let settings = block.blocks("config").find_map(Item::body).filter(|_| resource.starts_with("action."));
            let arguments = self.arguments(settings.unwrap_or(block), &resource, &environment);
            search.may_be_known_since = self.may_be_known_since(arguments);
            if effect.action == Action::Read {
                self.note_paths_in(arguments);
            }
            self.search_arguments(&effect.after, arguments, &mut search);
            search.found.extend(self.local_files(effect));
        }
        search.found.extend(self.provisioners(effect, block, &resource, &environment));
        FollowedEffect { arguments: search.found, provider: Some(self.provider_of(&resource, block, &environment)) }
    }

    /// All arguments of an instance of a data source.
    pub(super) fn arguments_of_read(&mut self, instance: &str) -> Id {
        let address = Address::parse(instance);
        let resource = Text::from(address.resource);
        let scope = self.scopes_along(address.module).pop().unwrap_or(ROOT);
        let module = self.scopes.module_of(scope);
        let Some(block) = module.block(&resource) else { return self.fail(Unreadable::Undeclared(resource)) };
        let environment = self.inside(scope, &resource, block, &instance_key(&address).into());
        let parts =
            [self.arguments(block, &resource, &environment), self.provider_target(&resource, block, &environment)];
        self.graph.operation("read", &parts)
    }

    /// Only an apply makes a value known, and only one that reads a resource or a data source.
    fn may_be_known_since(&self, code: Id) -> bool {
        self.graph.traits(code).reads_objects && !self.plan.state.objects.is_empty()
    }

    fn search_arguments(&mut self, planned: &Value, arguments: Id, search: &mut Search) {
        let Node::Object(fields) = self.graph.node(arguments).clone() else { return };
        for field in fields.iter() {
            search.path.push(Step::Key(field.key.clone()));
            self.search(planned.at(&search.path).unwrap_or(&Value::Null), field.value, search);
            search.path.pop();
        }
    }

    /// Goes down as far as each part of the value can be told to come from one part of the code.
    fn search(&mut self, planned: &Value, code: Id, search: &mut Search) {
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

    /// The files that the provider uploads, where a rule names their paths.
    fn local_files(&mut self, effect: &Effect) -> Vec<FollowedArgument> {
        let mut files = Vec::new();
        let rules = Rules::built_in_for_type(&effect.type_name);
        for path in rules.paths(Equivalence::LocalPath) {
            let Some(name) = effect.after.at(&path).and_then(Value::as_str) else { continue };
            if let Found::File { content, .. } = self.files.find(name) {
                let file = Node::File { name: Text::default(), content: Some(content), parts: [].into() };
                files.push(FollowedArgument { path, purpose: Purpose::LocalFile, value: self.graph.add(file) });
            }
        }
        files
    }
}

fn ignores_changes(block: &Body) -> bool {
    block.blocks("lifecycle").filter_map(Item::body).any(|lifecycle| lifecycle.attribute("ignore_changes").is_some())
}
