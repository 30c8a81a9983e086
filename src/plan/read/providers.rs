//! Reads the settings of providers, and what data sources reveal about their targets.

use foldhash::{HashMap, HashMapExt};

use super::ReadError;
use super::address::{Address, provider_source};
use super::configs::provider_key;
use super::raw::Configuration;
use super::trace::{Place, Tracer};
use crate::plan::{Provider, ProviderSetting, Source, State, Term};
use crate::rules::{Applicable, Equivalence, FIRST_EDITION, Rules, Subject};
use crate::value::{Path, Segment, Step, Text, Value, segments, show_path};

impl<'a> Tracer<'a> {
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
                // Stored plans were split by these, and a plan that is split otherwise would not match them.
                let splitting_rules = rules.up_to(FIRST_EDITION);
                let written = self.values.parse(config.expressions)?;
                settings.expressions(&mut Path::new(), &mut |path, source| {
                    let constant = written.at(path).and_then(|expression| expression.get("constant_value"));
                    for (path, source) in self.without_credentials(path, source, constant, &splitting_rules) {
                        let shown = match rules.at(&path).next().map(|rule| rule.equivalence) {
                            Some(Equivalence::Target) => {
                                source.value().and_then(|it| self.short_values.get(&it).cloned())
                            }
                            Some(Equivalence::Role) => self.account(&source),
                            _ => None,
                        };
                        provider.settings.push(ProviderSetting { path, source, shown });
                    }
                });
            }
            providers.push(provider);
        }
        self.add_callers(&mut providers, raw, state);
        Ok(providers)
    }

    /// One expression may hold a target and its credentials, as in Helm's `kubernetes = { host, token }`.
    /// A constant is split by its keys. References can be told apart only by what they are called.
    fn without_credentials(
        &self,
        path: &Path,
        source: &Source,
        constant: Option<&Value>,
        rules: &Applicable,
    ) -> Vec<(Path, Source)> {
        let below = |step: Step| [&path[..], &[step]].concat();
        let is_credential =
            |inner: &Path| rules.at(path).next().is_none() && rules.find(inner, Equivalence::Credential).is_some();
        let fields =
            constant.map_or(&[][..], Value::fields).iter().map(|(key, value)| (below(Step::Key(key.clone())), value));
        if fields.clone().any(|(path, _)| is_credential(&path)) {
            let literal =
                |value| Source([Term::Constant { via: Text::default(), value: self.values.key.value(value) }].into());
            return fields.map(|(path, value)| (path, literal(value))).collect();
        }
        let (mut settings, mut rest) = (Vec::new(), Vec::new());
        for term in source.0.iter() {
            let name = match term {
                Term::Object(name) | Term::Variable { name, .. } => segments(name).last().map(Segment::step),
                _ => None,
            };
            match name.map(below).filter(is_credential) {
                Some(path) => settings.push((path, Source([term.clone()].into()))),
                None => rest.push(term.clone()),
            }
        }
        settings.push((path.clone(), Source(rest.into())));
        settings
    }

    /// The account of a role that is a constant or a lone variable. In any longer expression, any part may pick it.
    fn account(&self, role: &Source) -> Option<Value> {
        account_in(self.short_values.get(&role.value()?)?.as_str()?).map(Value::string)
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
            let Some(at) = key.and_then(|key| providers.binary_search_by(|it| it.key.cmp(&key)).ok()) else { continue };
            let provider = &mut providers[at];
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

/// The account number in an AWS ARN, or the project of a Google service account.
fn account_in(text: &str) -> Option<&str> {
    if text.starts_with("arn:") {
        return text.split(':').nth(4).filter(|it| it.len() == 12 && it.bytes().all(|byte| byte.is_ascii_digit()));
    }
    text.strip_suffix(".iam.gserviceaccount.com")?.split_once('@').map(|(_, project)| project)
}
