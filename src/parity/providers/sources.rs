//! A provider's settings in JSON alone.

use super::{ONLY_ONE, ProviderPair};
use crate::parity::findings::{Findings, Shown};
use crate::parity::sources::{Sameness, describe, instances};
use crate::plan::{ProviderSetting, Source, Term};
use crate::rules::Equivalence;
use crate::value::{Path, Segment, Text, segments};
use std::collections::BTreeMap;

/// What each plan's provider has at one path.
#[derive(Clone, Copy, Default)]
struct SettingPair<'a> {
    approved: Option<&'a ProviderSetting>,
    current: Option<&'a ProviderSetting>,
}

impl ProviderPair<'_, '_> {
    pub(super) fn settings(&self, findings: &mut Findings) {
        let mut by_path: BTreeMap<&Path, SettingPair> = BTreeMap::new();
        for setting in &self.approved.settings {
            by_path.entry(&setting.path).or_default().approved.get_or_insert(setting);
        }
        for setting in &self.current.settings {
            by_path.entry(&setting.path).or_default().current.get_or_insert(setting);
        }
        for (path, pair) in by_path {
            let same_account = || pair.approved.zip(pair.current).is_some_and(|(a, b)| same_account(a, b));
            let is_the_callers = || {
                self.same_known_caller()
                    && !pair.approved.iter().chain(&pair.current).any(|it| self.may_change_at_apply(it))
            };
            if let Some(rule) = self.freeing_rule(path, || same_account() || is_the_callers()) {
                if pair.approved.map(|it| &it.source) != pair.current.map(|it| &it.source) {
                    findings.tolerate(self.address, self.shown_path(path), rule.into());
                }
            } else if let Err(cause) = self.same_setting(path, pair) {
                findings.differences.push(self.difference(path, shown(pair.approved), shown(pair.current), cause));
            }
        }
    }

    /// A data source shows the account that a role had during the plan. This role may name another by the apply.
    fn may_change_at_apply(&self, role: &ProviderSetting) -> bool {
        let plans = [self.context.approved, self.context.current];
        let is_changed =
            |reference: &Text| plans.iter().any(|plan| instances(&plan.inputs, reference).any(|it| plan.changes(it)));
        role.source.is_ephemeral()
            || role.source.others().any(|it| it.ends_with(".applying"))
            || role.source.objects().any(is_changed)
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
}

/// Whether two roles are known to be in one account. Version 1 of the stored form also has guesses for longer expressions.
fn same_account(approved: &ProviderSetting, current: &ProviderSetting) -> bool {
    let is_whole_arn = |setting: &ProviderSetting| setting.source.value().is_some() && setting.shown.is_some();
    is_whole_arn(approved) && is_whole_arn(current) && approved.shown == current.shown
}

fn shown(setting: Option<&ProviderSetting>) -> Shown {
    match setting {
        None => Shown::Nothing("(not set)"),
        Some(ProviderSetting { shown: Some(value), .. }) => Shown::Value(Some(value.clone())),
        Some(setting) => Shown::Note(format!("(not shown, from {})", describe([&setting.source]))),
    }
}
