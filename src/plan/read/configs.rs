//! Finds the configuration of each effect, and of each provider.

use foldhash::{HashMap, HashMapExt};

use super::ReadError;
use super::address::{Address, provider_source};
use super::raw::{Configuration, ResourceConfig};
use super::trace::{Place, Tracer};
use crate::plan::{Action, Config, Effect, Kind, Provider, ProviderSetting, Setting, Source, State, Term};
use crate::rules::{Equivalence, Rules, Subject};
use crate::value::{Digest, Path, Text, Value, show_path};

impl<'a> Tracer<'a> {
    /// Also points each effect at its entry in the result.
    pub fn configs(&mut self, effects: &mut [Effect], raw: &Configuration) -> Result<Vec<Config>, ReadError> {
        let (mut configs, mut known) = (Vec::new(), HashMap::new());
        for effect in effects {
            let address = Address::parse(&effect.address);
            let resource = Text::from(&effect.address[..effect.address.len() - address.rest.len()]);
            let key = (resource, effect.kind, effect.action == Action::Delete || effect.action == Action::Forget);
            effect.config = match known.get(&key) {
                Some(index) => *index,
                None => {
                    configs.push(self.config(effect, &address, raw)?);
                    known.insert(key, configs.len() - 1);
                    configs.len() - 1
                }
            };
        }
        Ok(configs)
    }

    fn config(&mut self, effect: &Effect, address: &Address, raw: &Configuration) -> Result<Config, ReadError> {
        // With no expressions to go by, nothing may pass as computed, except in what is removed.
        let removed = effect.kind != Kind::Output && matches!(effect.action, Action::Delete | Action::Forget);
        let mut config = Config {
            declared: false,
            module: address.module.into(),
            settings: if removed { Setting::Block(Vec::new()) } else { Setting::Expression(Source::default()) },
            provisioners: Vec::new(),
            provider: None,
            sensitive: false,
        };
        let Some(scope) = self.scope(address.module) else { return Ok(config) };
        self.local_scopes.insert(scope.address.clone());
        if effect.kind == Kind::Output {
            if let Some(output) = scope.module.outputs.get(effect.address.trim_start_matches("output.")) {
                config.settings = self.expression(output.expression, &Place::within(&scope))?;
                (config.declared, config.sensitive) = (true, output.sensitive);
            }
        } else if let Some(action) = scope.module.actions.get(address.resource) {
            // The JSON leaves out an action's arguments, as it does locals.
            config.settings = Setting::Expression(Source([Term::Local(scope.address.clone())].into()));
            (config.declared, config.provider) = (true, Some(provider_key(action, raw)));
        } else if let Some(resource) = scope.module.resources.get(address.resource) {
            let place = Place { scope: scope.clone(), for_each: resource.for_each_expression };
            config.settings = self.body(resource.expressions, &place)?;
            sort_blocks(&mut config.settings);
            for provisioner in &resource.provisioners {
                config.provisioners.push((provisioner.type_name.clone(), self.body(provisioner.expressions, &place)?));
            }
            (config.declared, config.provider) = (true, Some(provider_key(resource, raw)));
        }
        Ok(config)
    }

    pub fn providers(&mut self, raw: &'a Configuration, state: &State) -> Result<Vec<Provider>, ReadError> {
        let mut providers = Vec::new();
        for (key, config) in &raw.provider_config {
            let names = ["provider", &config.name, &config.alias];
            let mut provider = Provider {
                key: key.clone(),
                address: names.join(".").trim_end_matches('.').into(),
                source: provider_source(if config.full_name.is_empty() { &config.name } else { &config.full_name })
                    .into(),
                aliased: !config.alias.is_empty(),
                ..Provider::default()
            };
            if let Some(scope) = self.scope(&config.module_address).filter(|_| config.expressions.is_some()) {
                let (settings, address) = (self.body(config.expressions, &Place::within(&scope))?, provider.kind());
                let rules = Rules::built_in().about(Subject::untyped(&address));
                settings.expressions(&mut Path::new(), &mut |path, source| {
                    let shown = match rules.at(path).next().map(|rule| rule.equivalence) {
                        Some(Equivalence::Target) => source.value().and_then(|it| self.short_values.get(&it).cloned()),
                        Some(Equivalence::Role) => self.account(source),
                        _ => None,
                    };
                    provider.settings.push(ProviderSetting { path: path.clone(), source: source.clone(), shown });
                });
            }
            providers.push(provider);
        }
        self.add_callers(&mut providers, raw, state);
        Ok(providers)
    }

    /// The account of a role, if exactly one of its constants and variables holds one. With two,
    /// something else chooses between them.
    fn account(&self, role: &Source) -> Option<Value> {
        let values = role.0.iter().filter_map(Term::value).filter_map(|digest| self.short_values.get(&digest));
        let mut accounts = values.filter_map(|value| match value {
            Value::String(text) | Value::Number(text) => account_in(text),
            _ => None,
        });
        accounts.next().filter(|_| accounts.next().is_none()).map(Value::string)
    }

    fn add_callers(&mut self, providers: &mut [Provider], raw: &Configuration, state: &State) {
        let mut revealing = HashMap::new();
        for object in state.objects.iter().filter(|object| !object.managed) {
            let paths = revealing.entry(&object.type_name).or_insert_with(|| {
                let rules = Rules::built_in().about(Subject { type_name: &object.type_name, address: "" });
                [Equivalence::Caller, Equivalence::Target].map(|kind| rules.paths(kind).collect::<Vec<_>>())
            });
            if paths.iter().all(Vec::is_empty) {
                continue;
            }
            let address = Address::parse(&object.address);
            let config = self.scope(address.module).and_then(|scope| scope.module.resources.get(address.resource));
            // With arguments, a data source describes what they name and not the provider.
            let key = config.filter(|config| config.expressions.is_none()).map(|config| provider_key(config, raw));
            let Some(provider) = providers.iter_mut().find(|provider| Some(&provider.key) == key.as_ref()) else {
                continue;
            };
            let values = state.values(object).unwrap_or_default();
            for (paths, found) in paths.iter().zip([&mut provider.callers, &mut provider.targets]) {
                for (path, value) in paths.iter().filter_map(|path| Some((path, values.at(path)?))) {
                    let name = if show_path(path) == "name" { "region".into() } else { show_path(path).into() };
                    if let Err(at) = found.binary_search_by(|(known, _): &(Text, Value)| known.cmp(&name)) {
                        found.insert(at, (name, value.clone()));
                    }
                }
            }
        }
    }
}

/// An AWS account number, alone or in an ARN, or the project of a Google service account.
fn account_in(text: &str) -> Option<&str> {
    let number = if text.starts_with("arn:") { text.split(':').nth(4)? } else { text };
    if number.len() == 12 && number.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(number);
    }
    text.strip_suffix(".iam.gserviceaccount.com")?.split_once('@').map(|(_, project)| project)
}

/// Before Terraform 1.2, a resource in a module names a key that is not listed when it inherits.
fn provider_key(resource: &ResourceConfig, raw: &Configuration) -> Text {
    let key = &resource.provider_config_key;
    if raw.provider_config.contains_key(key) { key.clone() } else { key.rsplit(':').next().unwrap_or_default().into() }
}

/// Orders blocks by the values that they set, so that a block meets its counterpart in the other
/// plan wherever it was written. Where order matters, the resource's values show it.
fn sort_blocks(setting: &mut Setting) {
    match setting {
        Setting::Expression(_) => {}
        Setting::Block(fields) => fields.iter_mut().for_each(|(_, field)| sort_blocks(field)),
        Setting::Blocks(blocks) => {
            blocks.iter_mut().for_each(sort_blocks);
            blocks.sort_by_cached_key(|block| {
                let mut values: Vec<Digest> = Vec::new();
                block.expressions(&mut Path::new(), &mut |_, source| values.extend(source.value()));
                values
            });
        }
    }
}
