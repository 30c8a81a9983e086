//! Whether two effects go to the same place: the same account, region, project or host.

mod callers;
mod forms;
mod sources;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::context::{Context, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown};
use super::names::visible_path;
use crate::plan::{Effect, Marks, Plan, Provider, Term};
use crate::rules::{Applicable, Equivalence, Rule, Subject};
use crate::value::{Path, Step, Text, Value};

const ONLY_ONE: &str = "Only one plan has this setting.";

/// A provider's configuration, and with code the instance of it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProviderInstance {
    key: Text,
    /// An index into the code's providers. `None` stands for every instance.
    code: Option<usize>,
}

impl ProviderInstance {
    fn of(side: Side) -> Option<Self> {
        Some(Self { key: side.config().provider.clone()?, code: side.code().and_then(|code| code.provider) })
    }
}

impl<'s> Context<'_, 's> {
    /// Compares each pair of provider instances once, however many effects use it.
    pub fn providers(&self, approved: Side, current: Side, findings: &mut Findings) {
        let same_providers =
            *self.memo.same_providers.get_or_init(|| self.approved.providers == self.current.providers);
        let same_key = approved.config().provider == current.config().provider;
        if self.codes.is_none() && same_providers && same_key && self.same_inputs() {
            return;
        }
        let effects = [approved.effect, current.effect];
        match (ProviderInstance::of(approved), ProviderInstance::of(current)) {
            (Some(at_review), Some(instance)) => {
                // The JSON leaves out which instance a resource uses, so any variable may pick it.
                if self.codes.is_none() && self.current.provider(&instance.key).is_some_and(has_instances) {
                    self.memo.locals_read.borrow_mut().extend([Text::default(), current.config().module.clone()]);
                }
                self.provider_pair(&at_review, &instance, effects, findings);
            }
            _ => self.every_configuration(effects, findings),
        }
    }

    /// The plan doesn't say which configuration of its provider an undeclared resource belongs to.
    fn every_configuration(&self, effects: [&Effect; 2], findings: &mut Findings) {
        let [_, effect] = effects;
        let tag_rules = self.shared.rules.iter().filter(|rule| rule.equivalence == Equivalence::DefaultTags);
        let unknown_tags = tag_rules.flat_map(|rule| &rule.beside).filter(|name| is_unknown(effects, name));
        if !self.memo.provider_sources.borrow_mut().insert((effect.provider.clone(), unknown_tags.cloned().collect())) {
            return;
        }
        let approved = configurations(self.approved, &effect.provider);
        let current = configurations(self.current, &effect.provider);
        for (place, provider) in approved.iter().chain(&current) {
            let keys = [&approved, &current].map(|side| side.get(place).map(|it| &it.key));
            if keys.iter().all(Option::is_some) || !provider.aliased {
                let [at_review, now] =
                    keys.map(|key| ProviderInstance { key: key.unwrap_or(&provider.key).clone(), code: None });
                self.provider_pair(&at_review, &now, effects, findings);
            }
        }
    }

    fn provider_pair(
        &self,
        at_review: &ProviderInstance,
        now: &ProviderInstance,
        effects: [&Effect; 2],
        findings: &mut Findings,
    ) {
        let approved = self.approved.provider(&at_review.key);
        let current = self.current.provider(&now.key);
        let Some(named) = current.or(approved) else { return };
        let mut memo = self.memo.tag_attributes.borrow_mut();
        let tags = memo.entry(named.key.clone()).or_insert_with(|| self.tag_attributes(named));
        let tags_unknown = tags.iter().any(|name| is_unknown(effects, name));
        if !self.memo.providers.borrow_mut().insert((at_review.clone(), now.clone(), tags_unknown)) {
            return;
        }
        let unset = Provider { source: named.source.clone(), ..Provider::default() };
        let pair = ProviderPair {
            context: self,
            approved: approved.unwrap_or(&unset),
            current: current.unwrap_or(&unset),
            address: &named.address,
            rules: self.rules_for(named),
            tags_unknown,
        };
        match &self.codes {
            Some(codes) => pair.followed_settings(codes, [at_review, now], findings),
            None => pair.settings(findings),
        }
        pair.callers(findings);
    }

    /// The attributes that hold a resource's tags once the provider's defaults are merged in.
    fn tag_attributes(&self, provider: &Provider) -> Vec<String> {
        self.rules_for(provider).all(Equivalence::DefaultTags).flat_map(|rule| rule.beside.clone()).collect()
    }

    fn rules_for(&self, provider: &Provider) -> Applicable<'s> {
        let about = |address: &str| self.shared.rules.about(Subject::untyped(address));
        about(&provider.address).and(about(&provider.kind()))
    }

    /// Whether providers read this root variable, and only as a credential.
    pub fn is_credential(&self, variable: &str) -> bool {
        self.memo.credentials.get_or_init(|| self.credential_variables()).contains(variable)
    }

    fn credential_variables(&self) -> HashSet<Text> {
        let mut only_credential = HashMap::default();
        for provider in &self.current.providers {
            let rules = self.rules_for(provider);
            for setting in &provider.settings {
                let is_credential = rules.is_credential(&setting.path);
                for term in setting.source.0.iter() {
                    if let Term::Variable { name, .. } = term {
                        *only_credential.entry(name).or_insert(true) &= is_credential;
                    }
                }
            }
        }
        only_credential.into_iter().filter(|(_, only)| *only).map(|(name, _)| name.clone()).collect()
    }
}

fn has_instances(provider: &Provider) -> bool {
    provider.settings.iter().any(|setting| setting.source.reads_each())
}

/// A provider's configurations by their modules and aliases. State knows them so, whatever name the code gives the provider.
fn configurations<'p>(plan: &'p Plan, source: &str) -> BTreeMap<[&'p str; 2], &'p Provider> {
    let place = |provider: &'p Provider| {
        let (module, local_name) = provider.key.rsplit_once(':').unwrap_or(("", &provider.key));
        [module, local_name.split_once('.').map_or("", |(_, alias)| alias)]
    };
    plan.providers.iter().filter(|provider| provider.source == source).map(|it| (place(it), it)).collect()
}

/// A value that is known by now was approved without being seen.
fn is_unknown(effects: [&Effect; 2], attribute: &str) -> bool {
    effects.iter().any(|effect| effect.after.get(attribute).is_some_and(Value::has_unknown))
}

struct ProviderPair<'a, 's> {
    context: &'a Context<'a, 's>,
    approved: &'a Provider,
    current: &'a Provider,
    address: &'a str,
    rules: Applicable<'s>,
    /// The effect's merged tags are unknown, so only the provider's default tags can show a change in them.
    tags_unknown: bool,
}

impl ProviderPair<'_, '_> {
    /// The rule that lets a setting differ.
    fn freeing_rule(&self, path: &Path, is_same_account: impl Fn() -> bool) -> Option<&Rule> {
        self.rules.at(path).find(|rule| match rule.equivalence {
            Equivalence::Ignore => true,
            Equivalence::Credential => self.rules.is_credential(path),
            Equivalence::DefaultTags => !self.tags_unknown,
            Equivalence::Role => is_same_account(),
            _ => false,
        })
    }

    fn shown_path(&self, path: &[Step]) -> String {
        visible_path(path, &Marks::default())
    }

    fn difference(&self, path: &[Step], approved: Shown, current: Shown, cause: String) -> Difference {
        let difference = Difference::new(self.address, DifferenceKind::Provider, approved, current);
        Difference { path: self.shown_path(path), cause: Some(cause), ..difference }
    }
}
