//! The settings of the provider instance that an effect uses.

use foldhash::HashMap;
use smol_str::format_smolstr;

use super::Follower;
use super::graph::{Id, Node};
use super::scopes::{Environment, ScopeId, Which};
use crate::plan::Address;
use crate::rules::{Applicable, Equivalence, Rules, Subject};
use crate::source::module::Module;
use crate::source::syntax::{Access, Body, Expression, Kind};
use crate::value::{Path, Step, Text, Value, show_path};

#[derive(Default)]
pub struct Providers {
    pub followed: Vec<FollowedProvider>,
    known: HashMap<Instance, usize>,
}

pub struct FollowedProvider {
    /// As in [`crate::plan::ProviderCode::key`].
    pub key: Text,
    pub settings: Vec<FollowedSetting>,
    rules: Applicable<'static>,
}

#[derive(Clone)]
pub struct FollowedSetting {
    pub path: Path,
    pub value: Id,
    pub account: Option<Id>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Instance {
    scope: ScopeId,
    name: Text,
    alias: Option<Text>,
    /// For OpenTofu's `for_each`.
    key: Option<InstanceKey>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum InstanceKey {
    Known(Text),
    Followed(Id),
}

impl Instance {
    fn block_in(&self, module: &Module) -> Text {
        let name = module.configured_name(&self.name);
        self.alias
            .as_ref()
            .map_or_else(|| format_smolstr!("provider.{name}"), |alias| format_smolstr!("provider.{name}.{alias}"))
    }
}

impl Follower<'_> {
    /// A resource that has left the code may belong to any of them.
    pub(super) fn every_provider_configuration(&mut self) {
        for provider in &self.plan.providers {
            let (module, local_name) = provider.key.rsplit_once(':').unwrap_or(("", &provider.key));
            let Some(scope) = self.scopes_along(module).pop() else { continue };
            let (name, alias) = local_name.split_once('.').map_or((local_name, None), |(name, it)| (name, Some(it)));
            let index =
                self.follow_provider(&Instance { scope, name: name.into(), alias: alias.map(Text::from), key: None });
            self.providers.followed[index].key = provider.key.clone();
        }
    }

    /// Returns an index into [`Providers::followed`].
    pub(super) fn provider_of(&mut self, resource: &str, block: &Body, environment: &Environment) -> usize {
        let instance = self.provider_instance(resource, block, environment);
        self.follow_provider(&instance)
    }

    /// OpenTofu deletes through the instance that the state names, which may be any.
    pub(super) fn provider_to_delete(&mut self, resource: &str, block: &Body, environment: &Environment) -> usize {
        let instance = self.provider_instance(resource, block, environment);
        self.follow_provider(&Instance { key: None, ..instance })
    }

    fn provider_instance(&mut self, resource: &str, block: &Body, environment: &Environment) -> Instance {
        let named = block.attribute("provider").map(|item| {
            let name = format_smolstr!("{resource}.provider");
            self.in_item(item, &name, |it| it.provider_reference(item.expression()?, environment))
        });
        let implied = || {
            let name = Address::parse(resource).type_name.split('_').next().unwrap_or_default().into();
            Instance { scope: environment.scope, name, alias: None, key: None }
        };
        let mut instance = named.flatten().unwrap_or_else(implied);
        while let Some(inherited) = self.provider_in_caller(&instance) {
            instance = inherited;
        }
        instance
    }

    /// `aws`, `aws.east` or `aws.each[key]`.
    fn provider_reference(&mut self, written: &Expression, environment: &Environment) -> Option<Instance> {
        let written = written.unquoted()?;
        let (start, steps) = match &written.kind {
            Kind::Traversal { start, steps } => (&**start, &steps[..]),
            _ => (&written, &[][..]),
        };
        let key = |at: usize| if let Some(Access::Key(key)) = steps.get(at) { Some(key) } else { None };
        let followed = key(1).map(|key| self.follow(key, environment));
        Some(Instance {
            scope: environment.scope,
            name: start.word()?.clone(),
            alias: key(0).and_then(Expression::word).cloned(),
            key: followed.map(|id| self.graph.plain_text(id).map_or(InstanceKey::Followed(id), InstanceKey::Known)),
        })
    }

    /// `None` if the module configures the provider itself, or is the root.
    fn provider_in_caller(&mut self, instance: &Instance) -> Option<Instance> {
        let (call, which) = self.scopes.get(instance.scope).called_by.clone()?;
        let module = self.scopes.module_of(instance.scope);
        let caller = self.scopes.module_of(call.caller);
        if let Some(item) = caller.block(&call.address)?.attribute("providers")
            && let Kind::Object(fields) = &item.expression()?.kind
        {
            let environment = self.inside_call(&call, &which);
            for field in fields {
                let inner = self.provider_reference(&field.key, &environment);
                if inner.is_some_and(|inner| {
                    inner.alias == instance.alias && module.is_same_provider(&inner.name, &instance.name)
                }) {
                    let name = format_smolstr!("{}.providers", call.address);
                    return self.in_item(item, &name, |it| it.provider_reference(&field.value, &environment));
                }
            }
        }
        // Even an empty block keeps a module from inheriting.
        if module.block(&instance.block_in(&module)).is_some() {
            return None;
        }
        let name = module.provider_name_in(&caller, &instance.name);
        Some(Instance { scope: call.caller, name, ..instance.clone() })
    }

    fn follow_provider(&mut self, instance: &Instance) -> usize {
        if let Some(known) = self.providers.known.get(instance) {
            return *known;
        }
        let module = self.scopes.module_of(instance.scope);
        let address = instance.block_in(&module);
        let kind = format_smolstr!("provider.{}", module.provider_type(&instance.name));
        let rules = Rules::built_in().about(Subject::untyped(&kind));
        let mut settings = Vec::new();
        if let Some(block) = module.block(&address) {
            let environment = match &instance.key {
                None => self.inside(instance.scope, &address, block, &Which::Any),
                Some(InstanceKey::Followed(key)) => self.inside_with_key(instance.scope, &address, block, *key),
                Some(InstanceKey::Known(key)) => {
                    self.inside(instance.scope, &address, block, &Which::Key(Step::Key(key.clone())))
                }
            };
            let all = self.body_without(block, &["alias", "version", "for_each"], &address, &environment);
            let mut outlines = self.plan.providers.iter().filter(|it| it.key.ends_with(&address["provider.".len()..]));
            let blocks = outlines.next().map_or(&[][..], |outline| &outline.blocks);
            self.flatten(all, &mut Path::new(), blocks, &mut settings);
        }
        settings.retain(|setting| !rules.is_credential(&setting.path));
        for setting in settings.iter_mut().filter(|it| rules.find(&it.path, Equivalence::Role).is_some()) {
            setting.account = self.at(self.graph.position_of(setting.value), |it| it.account_of(setting.value));
        }
        self.providers.known.insert(instance.clone(), self.providers.followed.len());
        self.providers.followed.push(FollowedProvider { key: Text::default(), settings, rules });
        self.providers.followed.len() - 1
    }

    /// Takes blocks and objects apart, so that rules can tell a credential from the host beside it.
    fn flatten(&mut self, value: Id, path: &mut Path, blocks: &[Text], settings: &mut Vec<FollowedSetting>) {
        let is_object = |id: &Id| matches!(self.graph.node(*id), Node::Object(_));
        let parts: Vec<_> = match (self.graph.node(value), &path[..]) {
            (Node::Tuple(items), _) if items.iter().all(is_object) => {
                (0..).map(Step::Index).zip(items.to_vec()).collect()
            }
            (Node::Object(_), [Step::Key(name)]) if blocks.contains(name) => vec![(Step::Index(0), value)],
            (Node::Object(fields), _) if fields.iter().all(|field| field.condition.is_none()) => {
                fields.iter().map(|field| (Step::Key(field.key.clone()), field.value)).collect()
            }
            _ if self.graph.is_null(value) == Some(true) => return,
            _ => return settings.push(FollowedSetting { path: path.clone(), value, account: None }),
        };
        for (step, part) in parts {
            path.push(step);
            if self.spend(path.len()) {
                self.deeper(|follower| follower.flatten(part, path, blocks, settings));
            }
            path.pop();
        }
    }

    /// Where the provider of an ephemeral resource or a data source points, as one value.
    pub(super) fn provider_target(&mut self, resource: &str, block: &Body, environment: &Environment) -> Id {
        let index = self.provider_of(resource, block, environment);
        let provider = &self.providers.followed[index];
        let is_free = |setting: &FollowedSetting| {
            let mut rules = provider.rules.at(&setting.path);
            rules.any(|rule| matches!(rule.equivalence, Equivalence::Ignore | Equivalence::DefaultTags))
        };
        let settings = provider.settings.iter().filter(|setting| !is_free(setting));
        let fields: Vec<_> = settings.map(|it| (show_path(&it.path).into(), it.account.unwrap_or(it.value))).collect();
        self.graph.object(fields)
    }

    /// What stands before `:role/` in an ARN, or after the `@` of a Google service account.
    fn account_of(&mut self, role: Id) -> Option<Id> {
        const ROLE: &str = ":role/";
        let parts = match self.graph.node(role).clone() {
            Node::Template(parts) => parts.to_vec(),
            Node::Operation { name, parts } if name == "format" => {
                let format = self.graph.plain_text(*parts.first()?)?;
                let (before, _) = format.split_once(ROLE).filter(|(before, _)| !before.contains('['))?;
                let values = parts.get(1..=before.matches('%').count())?;
                let before = self.graph.string(before);
                return Some(self.graph.operation(name, &[&[before], values].concat()));
            }
            Node::Attribute { instance, path } => match self.objects.read(instance, &path) {
                known @ Value::String(_) => vec![self.graph.scalar(known)],
                _ => return None,
            },
            _ => vec![role],
        };
        let texts: Vec<_> = parts.iter().map(|part| self.graph.plain_text(*part).unwrap_or_default()).collect();
        if let Some(at) = texts.iter().position(|text| text.contains(ROLE)) {
            let before = self.graph.string(texts[at].split(ROLE).next()?);
            return Some(self.template(&[&parts[..at], &[before]].concat()));
        }
        texts.last().filter(|text| text.ends_with(".iam.gserviceaccount.com"))?;
        let at = texts.iter().rposition(|text| text.contains('@'))?;
        let after = self.graph.string(texts[at].rsplit('@').next()?);
        Some(self.template(&[&[after], &parts[at + 1..]].concat()))
    }
}
