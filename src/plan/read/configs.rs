//! Finds the configuration of each effect.

use foldhash::{HashMap, HashMapExt};

use super::ReadError;
use super::address::Address;
use super::raw::{Configuration, ResourceConfig};
use super::trace::{Place, Tracer};
use crate::plan::{Action, Config, Effect, Kind, Setting, Source, Term};
use crate::value::{Path, Text, key_bytes};

impl Tracer<'_> {
    /// Also points each effect at its entry in the result.
    pub fn configs(&mut self, effects: &mut [Effect], raw: &Configuration) -> Result<Vec<Config>, ReadError> {
        let mut configs = Vec::new();
        let mut known = HashMap::new();
        for effect in &mut *effects {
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
        let mut instances = vec![0_usize; configs.len()];
        effects.iter().for_each(|effect| instances[effect.config] += 1);
        for (config, instances) in configs.iter().zip(instances).filter(|(_, instances)| *instances > 1) {
            self.values.budget.reread(instances.saturating_mul(cost_per_instance(config)))?;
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
            config.settings = Setting::Expression(Source(
                [Term::Local { module: scope.address.clone(), name: "its arguments".into() }].into(),
            ));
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
}

/// Each instance walks the expressions that all share, and has its own blind spot for some. The unit is
/// that of [`crate::value::Budget::reread`].
fn cost_per_instance(config: &Config) -> usize {
    const VISIT: usize = 64;
    const FINDING: usize = 4096;
    let mut cost = 0;
    config.settings.expressions(&mut Path::new(), &mut |path, source| {
        let each = if source.is_ephemeral() { FINDING } else { VISIT };
        cost += key_bytes(path) + each + VISIT * source.others().count();
    });
    for (_, settings) in &config.provisioners {
        cost += VISIT;
        settings.expressions(&mut Path::new(), &mut |path, _| cost += key_bytes(path) + FINDING);
    }
    cost
}

/// Before Terraform 1.2, a resource in a module names a key that is not listed when it inherits.
pub fn provider_key(resource: &ResourceConfig, raw: &Configuration) -> Text {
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
            let blocks = blocks.each_mut();
            blocks.iter_mut().for_each(sort_blocks);
            blocks.sort_by_cached_key(Setting::values);
        }
    }
}
