//! Finds an effect's block in the code, and follows what matters in it.

use smol_str::format_smolstr;

use super::Follower;
use super::graph::{Id, Node};
use super::objects::{calls_in, instance_key};
use super::scopes::{Call, ROOT, ScopeId, Which};
use super::search::Search;
use crate::plan::{Action, Address, Effect, Kind, Purpose};
use crate::rules::{Equivalence, Rules};
use crate::source::syntax::{Body, Item};
use crate::source::{Found, Unreadable};
use crate::value::{Path, Text, Value};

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

impl Follower<'_> {
    pub(super) fn effect(&mut self, effect: &Effect) -> FollowedEffect {
        match effect.kind {
            Kind::Output if effect.action != Action::Delete => {
                let value = self.refer_to(ROOT, &effect.address);
                let mut search = Search::new(true);
                search.may_be_known_since = self.may_be_known_since(value);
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
            return FollowedEffect { arguments: self.provisioners(effect, None, &which), provider: None };
        };

        let environment = self.inside(scope, &resource, block, &which);
        let mut search = Search::new(!effect.action.creates() && ignores_changes(block));
        if has_arguments && effect.action != Action::Keep {
            let settings = block.blocks("config").find_map(Item::body).filter(|_| resource.starts_with("action."));
            let arguments = self.arguments(settings.unwrap_or(block), &resource, &environment);
            search.may_be_known_since = self.may_be_known_since(arguments);
            if effect.action == Action::Read || effect.kind == Kind::Invocation {
                self.note_paths_in(arguments);
            }
            self.search_arguments(&effect.after, arguments, &mut search);
            search.found.extend(self.local_files(effect));
        }
        search.found.extend(self.provisioners(effect, Some((block, &environment)), &which));
        let provider = match effect.action {
            Action::Delete => self.provider_to_delete(&resource, block, &environment),
            _ => self.provider_of(&resource, block, &environment),
        };
        FollowedEffect { arguments: search.found, provider: Some(provider) }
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
