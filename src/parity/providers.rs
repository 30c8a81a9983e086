//! Whether two effects go to the same place: the same account, region, project or host.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::context::{Context, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown};
use super::forms::{Codes, FormPair};
use super::names::shown_path;
use super::places::Description;
use super::sources::{Sameness, describe};
use crate::plan::{Effect, FormId, Plan, Provider, ProviderArgument, ProviderSetting, Source, Term};
use crate::rules::{Applicable, Equivalence, Rule, Subject};
use crate::value::{Path, Segment, Step, Text, Value, lookup, segments};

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
        match (ProviderInstance::of(approved), ProviderInstance::of(current)) {
            (Some(approved), Some(instance)) => {
                // The JSON leaves out which instance a resource uses, so any variable may pick it.
                if self.codes.is_none() && self.current.provider(&instance.key).is_some_and(has_instances) {
                    self.memo.locals_read.borrow_mut().extend([Text::default(), current.config().module.clone()]);
                }
                self.provider_pair(&approved, &instance, current.effect, findings);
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
                let every = ProviderInstance { key: key.clone(), code: None };
                self.provider_pair(&every, &every, effect, findings);
            }
        }
    }

    fn provider_pair(
        &self,
        at_review: &ProviderInstance,
        now: &ProviderInstance,
        effect: &Effect,
        findings: &mut Findings,
    ) {
        let approved = self.approved.provider(&at_review.key);
        let current = self.current.provider(&now.key);
        let Some(named) = current.or(approved) else { return };
        let mut memo = self.memo.tag_attributes.borrow_mut();
        let tags = memo.entry(named.key.clone()).or_insert_with(|| self.tag_attributes(named));
        let tags_unknown = tags.iter().any(|name| is_unknown(effect, name));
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
            let same_account = || pair.approved.zip(pair.current).is_some_and(|(a, b)| same_account(a, b));
            if let Some(rule) = self.freeing_rule(path, same_account) {
                if pair.approved.map(|it| &it.source) != pair.current.map(|it| &it.source) {
                    findings.tolerate(self.address, shown_path(path), rule.into());
                }
            } else if let Err(cause) = self.same_setting(path, pair) {
                findings.differences.push(self.difference(path, shown(pair.approved), shown(pair.current), cause));
            }
        }
    }

    fn followed_settings(&self, codes: &Codes, [at_review, now]: [&ProviderInstance; 2], findings: &mut Findings) {
        let mut by_path: BTreeMap<&Path, [Option<&ProviderArgument>; 2]> = BTreeMap::new();
        for (side, (code, instance)) in [(codes.approved, at_review), (codes.current, now)].into_iter().enumerate() {
            let every = || code.providers.iter().find(|provider| provider.key == instance.key);
            let provider = instance.code.map(|index| &code.providers[index]).or_else(every);
            for setting in provider.into_iter().flat_map(|provider| &provider.settings) {
                by_path.entry(&setting.path).or_default()[side] = Some(setting);
            }
        }
        let compare = |approved: Option<FormId>, current: Option<FormId>| {
            Some(self.context.same_form(codes, FormPair { approved: approved?, current: current? }))
        };
        for (path, [approved, current]) in by_path {
            let compared = compare(approved.map(|it| it.form), current.map(|it| it.form));
            if compared == Some(Ok(())) {
                continue;
            }
            let accounts = compare(approved.and_then(|it| it.account), current.and_then(|it| it.account));
            if let Some(rule) = self.freeing_rule(path, || accounts == Some(Ok(()))) {
                findings.tolerate(self.address, shown_path(path), rule.into());
                continue;
            }
            let not_set = || Shown::Nothing("(not set)");
            let unexplained = self.difference(path, not_set(), not_set(), ONLY_ONE.to_owned());
            let mut difference = match (compared, approved, current) {
                (Some(Err(differing)), ..) => codes.explain(differing, unexplained),
                (_, _, Some(current)) => Description::of(codes.current, current.form).as_current(unexplained),
                (_, Some(approved), None) => {
                    Difference { approved: Description::of(codes.approved, approved.form).shown(), ..unexplained }
                }
                (_, None, None) => unexplained,
            };
            if let [Some(approved), Some(current)] = [self.approved, self.current].map(|it| shown_at(it, path))
                && approved != current
            {
                difference.approved = Shown::Value(Some(approved.clone()));
                difference.current = Shown::Value(Some(current.clone()));
            }
            findings.differences.push(difference);
        }
    }

    /// The rule that lets a setting differ.
    fn freeing_rule(&self, path: &Path, is_same_account: impl Fn() -> bool) -> Option<&Rule> {
        self.rules.at(path).find(|rule| match rule.equivalence {
            Equivalence::Ignore => true,
            Equivalence::Credential => self.rules.is_credential(path),
            Equivalence::DefaultTags => !self.tags_unknown,
            Equivalence::Role => is_same_account() || self.same_known_caller(),
            _ => false,
        })
    }

    /// One expression may hold a target and its credentials. In JSON alone, only the attributes' names tell them apart.
    fn without_credentials(&self, path: &Path, source: &Source) -> Source {
        let is_credential = |term: &&Term| {
            let Term::Object(reference) = term else { return false };
            let name = segments(reference).last().map(Segment::step);
            self.rules.is_credential(&path.iter().cloned().chain(name).collect::<Path>())
        };
        Source(source.0.iter().filter(|term| !is_credential(term)).cloned().collect())
    }

    fn same_setting(&self, path: &Path, pair: SettingPair) -> Sameness {
        let SettingPair { approved: Some(approved), current: Some(current) } = pair else {
            return Err(ONLY_ONE.to_owned());
        };
        let is_role = self.rules.find(path, Equivalence::Role).is_some();
        match (&approved.shown, &current.shown) {
            (Some(ours), Some(theirs)) if is_role && ours != theirs => {
                Err("The role is in another account.".to_owned())
            }
            _ => {
                let [approved, current] = [approved, current].map(|it| self.without_credentials(path, &it.source));
                self.context.same_spelled_source(&approved, &current)
            }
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

    /// With several instances, the data source may have used another one than the effect does.
    fn same_known_caller(&self) -> bool {
        let is_one_instance = !has_instances(self.approved) && !has_instances(self.current);
        is_one_instance && !self.approved.callers.is_empty() && self.approved.callers == self.current.callers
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

/// Whether two roles are known to be in one account. Version 1 of the stored form also has guesses for longer expressions.
fn same_account(approved: &ProviderSetting, current: &ProviderSetting) -> bool {
    let is_whole_arn = |setting: &ProviderSetting| setting.source.value().is_some() && setting.shown.is_some();
    is_whole_arn(approved) && is_whole_arn(current) && approved.shown == current.shown
}

fn shown_at<'p>(provider: &'p Provider, path: &Path) -> Option<&'p Value> {
    provider.settings.iter().find(|setting| setting.path == *path)?.shown.as_ref()
}

fn shown(setting: Option<&ProviderSetting>) -> Shown {
    match setting {
        None => Shown::Nothing("(not set)"),
        Some(ProviderSetting { shown: Some(value), .. }) => Shown::Value(Some(value.clone())),
        Some(setting) => Shown::Note(format!("(not shown, from {})", describe([&setting.source]))),
    }
}
