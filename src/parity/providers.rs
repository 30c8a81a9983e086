//! Whether two effects go to the same place: the same account, region, project or host.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::context::{Context, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown};
use super::names::shown_path;
use super::sources::{Sameness, describe};
use crate::plan::{Effect, Plan, Provider, ProviderSetting, Term};
use crate::rules::{Applicable, Equivalence, Subject};
use crate::value::{Path, Step, Text, Value, lookup};

impl<'s> Context<'_, 's> {
    /// Compares each pair of provider configurations once, however many effects use it.
    pub fn providers(&self, approved: Side, current: Side, findings: &mut Findings) {
        let approved_key = &approved.config().provider;
        let current_key = &current.config().provider;
        let same_providers =
            *self.memo.same_providers.get_or_init(|| self.approved.providers == self.current.providers);
        if same_providers && approved_key == current_key && self.same_inputs() {
            return;
        }
        match (approved_key, current_key) {
            (Some(approved_key), Some(current_key)) => {
                self.provider_pair(approved_key, current_key, current.effect, findings)
            }
            _ => self.every_configuration(current.effect, findings),
        }
    }

    /// The plan doesn't say which configuration of its provider an undeclared resource belongs to.
    fn every_configuration(&self, effect: &Effect, findings: &mut Findings) {
        let tag_rules = self.shared.rules.iter().filter(|rule| rule.equivalence == Equivalence::DefaultTags);
        let unknown_tags = tag_rules.flat_map(|rule| &rule.beside).filter(|name| is_unknown(effect, name));
        if !self.memo.provider_sources.borrow_mut().insert((effect.provider.clone(), unknown_tags.cloned().collect())) {
            return;
        }
        let providers = self.approved.providers.iter().chain(&self.current.providers);
        for Provider { key, aliased, .. } in providers.filter(|it| it.source == effect.provider) {
            let in_both = self.approved.provider(key).is_some() && self.current.provider(key).is_some();
            if in_both || !aliased {
                self.provider_pair(key, key, effect, findings);
            }
        }
    }

    fn provider_pair(&self, approved_key: &Text, current_key: &Text, effect: &Effect, findings: &mut Findings) {
        let approved = self.approved.provider(approved_key);
        let current = self.current.provider(current_key);
        let Some(named) = current.or(approved) else { return };
        let mut memo = self.memo.tag_attributes.borrow_mut();
        let tags = memo.entry(named.key.clone()).or_insert_with(|| self.tag_attributes(named));
        let tags_unknown = tags.iter().any(|name| is_unknown(effect, name));
        if !self.memo.providers.borrow_mut().insert((approved_key.clone(), current_key.clone(), tags_unknown)) {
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
        pair.settings(findings);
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
                let is_credential = rules.find(&setting.path, Equivalence::Credential).is_some();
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

fn is_unknown(effect: &Effect, attribute: &str) -> bool {
    effect.after.get(attribute).is_some_and(Value::has_unknown)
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

/// What each plan's provider has at one path.
#[derive(Clone, Copy, Default)]
struct SettingPair<'a> {
    approved: Option<&'a ProviderSetting>,
    current: Option<&'a ProviderSetting>,
}

impl ProviderPair<'_, '_> {
    fn settings(&self, findings: &mut Findings) {
        let mut by_path: BTreeMap<&Path, SettingPair> = BTreeMap::new();
        for setting in &self.approved.settings {
            by_path.entry(&setting.path).or_default().approved.get_or_insert(setting);
        }
        for setting in &self.current.settings {
            by_path.entry(&setting.path).or_default().current.get_or_insert(setting);
        }
        for (path, pair) in by_path {
            if let Some(rule) = self.rules.at(path).find(|rule| self.frees(rule.equivalence, pair)) {
                if pair.approved.map(|it| &it.source) != pair.current.map(|it| &it.source) {
                    findings.tolerate(self.address, shown_path(path), rule.into());
                }
            } else if let Err(cause) = self.same_setting(path, pair) {
                findings.differences.push(self.difference(path, shown(pair.approved), shown(pair.current), cause));
            }
        }
    }

    /// Whether a rule of this kind lets the setting differ.
    fn frees(&self, equivalence: Equivalence, pair: SettingPair) -> bool {
        match (equivalence, pair.approved, pair.current) {
            (Equivalence::Credential | Equivalence::Ignore, ..) => true,
            (Equivalence::DefaultTags, ..) => !self.tags_unknown,
            (Equivalence::Role, Some(approved), Some(current)) => same_account(approved, current),
            // Only one job assumes a role.
            (Equivalence::Role, ..) => self.same_known_caller(),
            _ => false,
        }
    }

    fn same_setting(&self, path: &Path, pair: SettingPair) -> Sameness {
        let SettingPair { approved: Some(approved), current: Some(current) } = pair else {
            return Err("Only one plan has this setting.".to_owned());
        };
        let is_role = self.rules.find(path, Equivalence::Role).is_some();
        match (&approved.shown, &current.shown) {
            (Some(ours), Some(theirs)) if is_role && ours != theirs => {
                Err("The role is in another account.".to_owned())
            }
            _ => self.context.same_spelled_source(&approved.source, &current.source),
        }
    }

    /// What data sources reveal about a provider's account. A configuration that reads none, and
    /// assumes no role, has the credentials of any sibling that assumes none either.
    fn callers_of<'p>(&self, plan: &'p Plan, provider: &'p Provider) -> &'p [(Text, Value)] {
        let ambient = |provider: &Provider| {
            let rules = self.context.rules_for(provider);
            provider.settings.iter().all(|setting| rules.find(&setting.path, Equivalence::Role).is_none())
        };
        if !provider.callers.is_empty() || !ambient(provider) {
            return &provider.callers;
        }
        let find_sibling = || {
            plan.providers.iter().position(|it| it.source == provider.source && !it.callers.is_empty() && ambient(it))
        };
        let mut memo = self.context.memo.ambient_providers.borrow_mut();
        let sibling = *memo.entry((std::ptr::from_ref(plan), provider.source.clone())).or_insert_with(find_sibling);
        sibling.map_or(&[], |index| &plan.providers[index].callers)
    }

    fn same_known_caller(&self) -> bool {
        !self.approved.callers.is_empty() && self.approved.callers == self.current.callers
    }

    fn callers(&self, findings: &mut Findings) {
        let approved = self.callers_of(self.context.approved, self.approved);
        let current = self.callers_of(self.context.current, self.current);
        self.revealed(approved, current, findings);
        self.revealed(&self.approved.targets, &self.current.targets, findings);
    }

    /// Compares what data sources reveal in both plans.
    fn revealed(&self, approved: &[(Text, Value)], current: &[(Text, Value)], findings: &mut Findings) {
        for (name, approved) in approved {
            let Some(current) = lookup(current, name).filter(|current| *current != approved) else { continue };
            let path = [Step::Key(name.clone())];
            if let Some(rule) = self.rules.find(&path, Equivalence::Ignore) {
                findings.tolerate(self.address, shown_path(&path), rule.into());
            } else {
                let shown = |value: &Value| Shown::Value(Some(value.clone()));
                let cause = "The two jobs ran with different credentials or environments.".to_owned();
                findings.differences.push(self.difference(&path, shown(approved), shown(current), cause));
            }
        }
    }

    fn difference(&self, path: &[Step], approved: Shown, current: Shown, cause: String) -> Difference {
        let difference = Difference::new(self.address, DifferenceKind::Provider, approved, current);
        Difference { path: shown_path(path), cause: Some(cause), ..difference }
    }
}

/// Whether two roles are known to be in one account.
fn same_account(approved: &ProviderSetting, current: &ProviderSetting) -> bool {
    fn terms_but_the_role(setting: &ProviderSetting) -> impl Iterator<Item = &Term> {
        setting.source.0.iter().filter(|term| !matches!(term, Term::Variable { name, .. } if name.contains("role")))
    }
    match &approved.shown {
        None => false,
        Some(_) if approved.shown != current.shown => false,
        // Where a template holds several accounts, any other variable may be what chooses among them.
        Some(Value::Array(_)) => terms_but_the_role(approved).eq(terms_but_the_role(current)),
        Some(_) => true,
    }
}

fn shown(setting: Option<&ProviderSetting>) -> Shown {
    match setting {
        None => Shown::Nothing("(not set)"),
        Some(ProviderSetting { shown: Some(value), .. }) => Shown::Value(Some(value.clone())),
        Some(setting) => Shown::Note(format!("(not shown, from {})", describe([&setting.source]))),
    }
}
