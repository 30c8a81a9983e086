//! Whether two effects go to the same place: the same account, region, project or host.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::context::{Context, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown};
use super::names::shown_path;
use super::sources::describe;
use crate::plan::{Plan, Provider, ProviderSetting, Term};
use crate::rules::{Applicable, Equivalence, Subject};
use crate::value::{Path, Step, Text, Value, lookup};

impl<'s> Context<'_, 's> {
    /// Compares each pair of provider configurations once, however many effects use it.
    pub fn providers(&self, approved: Side, current: Side, findings: &mut Findings) {
        if *self.memo.same_providers.get_or_init(|| self.approved.providers == self.current.providers)
            && approved.config().provider == current.config().provider
            && self.same_inputs()
        {
            return;
        }
        let source = &current.effect.provider;
        if let (Some(a), Some(c)) = (&approved.config().provider, &current.config().provider) {
            return self.provider_pair(a, c, current, findings);
        }
        let is_unknown = |name: &&String| current.effect.after.get(name).is_some_and(Value::has_unknown);
        let tag_rules = self.shared.rules.iter().filter(|rule| rule.equivalence == Equivalence::DefaultTags);
        let unknown_tags = tag_rules.flat_map(|rule| &rule.beside).filter(is_unknown).cloned().collect();
        if !self.memo.provider_sources.borrow_mut().insert((source.clone(), unknown_tags)) {
            return;
        }
        // The plan doesn't say which configuration an undeclared resource belongs to.
        for provider in self.approved.providers.iter().chain(&self.current.providers).filter(|it| it.source == *source)
        {
            let in_both = [self.approved, self.current].iter().all(|plan| plan.provider(&provider.key).is_some());
            if in_both || !provider.aliased {
                self.provider_pair(&provider.key, &provider.key, current, findings);
            }
        }
    }

    fn provider_pair(&self, approved: &Text, current: &Text, user: Side, findings: &mut Findings) {
        let (a, c) = (self.approved.provider(approved), self.current.provider(current));
        let Some(named) = c.or(a) else { return };
        let mut memo = self.memo.tag_attributes.borrow_mut();
        let tags = memo.entry(named.key.clone()).or_insert_with(|| self.tag_attributes(named));
        let tags_unknown = tags.iter().any(|name| user.effect.after.get(name).is_some_and(Value::has_unknown));
        if !self.memo.providers.borrow_mut().insert((approved.clone(), current.clone(), tags_unknown)) {
            return;
        }
        let unset = Provider { source: named.source.clone(), ..Provider::default() };
        let pair = ProviderPair { context: self, approved: a.unwrap_or(&unset), current: c.unwrap_or(&unset), named };
        pair.settings(tags_unknown, findings);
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

struct ProviderPair<'a, 's> {
    context: &'a Context<'a, 's>,
    approved: &'a Provider,
    current: &'a Provider,
    named: &'a Provider,
}

impl ProviderPair<'_, '_> {
    fn settings(&self, tags_unknown: bool, findings: &mut Findings) {
        let rules = self.context.rules_for(self.named);
        let mut settings: BTreeMap<&Path, [Option<&ProviderSetting>; 2]> = BTreeMap::new();
        for (side, provider) in [self.approved, self.current].into_iter().enumerate() {
            for setting in &provider.settings {
                settings.entry(&setting.path).or_default()[side].get_or_insert(setting);
            }
        }
        for (path, [a, c]) in settings {
            let accounts = a.and_then(|it| it.shown.as_ref()).zip(c.and_then(|it| it.shown.as_ref()));
            let role = rules.find(path, Equivalence::Role);
            let tolerance = rules.at(path).find(|rule| match rule.equivalence {
                Equivalence::Credential | Equivalence::Ignore => true,
                Equivalence::DefaultTags => !tags_unknown,
                Equivalence::Role if a.is_none() || c.is_none() => self.same_known_caller(),
                Equivalence::Role => {
                    accounts.is_some_and(|(x, y)| x == y && (x.items().is_empty() || only_role_differs(a, c)))
                }
                _ => false,
            });
            if let Some(rule) = tolerance {
                if a.map(|it| &it.source) != c.map(|it| &it.source) {
                    findings.tolerate(&self.named.address, shown_path(path), rule.into());
                }
                continue;
            }
            let sameness = match (a, c) {
                _ if role.is_some() && accounts.is_some_and(|(a, c)| a != c) => {
                    Err("The role is in another account.".to_owned())
                }
                (Some(a), Some(c)) => self.context.same_spelled_source(&a.source, &c.source),
                _ => Err("Only one plan has this setting.".to_owned()),
            };
            if let Err(cause) = sameness {
                findings.differences.push(self.difference(path, shown(a), shown(c), cause));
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

    fn same_known_caller(&self) -> bool {
        !self.approved.callers.is_empty() && self.approved.callers == self.current.callers
    }

    fn callers(&self, findings: &mut Findings) {
        let (context, rules) = (self.context, self.context.rules_for(self.named));
        let accounts =
            (self.callers_of(context.approved, self.approved), self.callers_of(context.current, self.current));
        for (approved, current) in [accounts, (&self.approved.targets, &self.current.targets)] {
            for (name, a) in approved {
                let Some(c) = lookup(current, name).filter(|c| *c != a) else { continue };
                let path = [Step::Key(name.clone())];
                if let Some(rule) = rules.find(&path, Equivalence::Ignore) {
                    findings.tolerate(&self.named.address, shown_path(&path), rule.into());
                    continue;
                }
                let (a, c) = (Shown::Value(Some(a.clone())), Shown::Value(Some(c.clone())));
                let cause = "The two jobs ran with different credentials or environments.".to_owned();
                findings.differences.push(self.difference(&path, a, c, cause));
            }
        }
    }

    fn difference(&self, path: &[Step], approved: Shown, current: Shown, cause: String) -> Difference {
        let difference = Difference::new(&self.named.address, DifferenceKind::Provider, approved, current);
        Difference { path: shown_path(path), cause: Some(cause), ..difference }
    }
}

/// Where a template holds several accounts, any other variable may be what chooses among them.
fn only_role_differs(approved: Option<&ProviderSetting>, current: Option<&ProviderSetting>) -> bool {
    let [approved, current] = [approved, current].map(|setting| {
        let terms = setting.into_iter().flat_map(|setting| setting.source.0.iter());
        terms.filter(|term| !matches!(term, Term::Variable { name, .. } if name.contains("role"))).collect::<Vec<_>>()
    });
    approved == current
}

fn shown(setting: Option<&ProviderSetting>) -> Shown {
    match setting {
        None => Shown::Nothing("(not set)"),
        Some(ProviderSetting { shown: Some(value), .. }) => Shown::Value(Some(value.clone())),
        Some(setting) => Shown::Note(format!("(not shown, from {})", describe([&setting.source]))),
    }
}
