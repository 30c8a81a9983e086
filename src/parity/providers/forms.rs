//! A provider's settings, by the code that both plans have.

use super::{ONLY_ONE, ProviderInstance, ProviderPair};
use crate::parity::findings::{Difference, Findings, Shown};
use crate::parity::forms::{Codes, FormPair};
use crate::parity::places::Description;
use crate::plan::{Code, FormId, Observed, Provider, ProviderArgument, Shape};
use crate::value::{Path, Value};
use std::collections::BTreeMap;

impl ProviderPair<'_, '_> {
    pub(super) fn followed_settings(
        &self,
        codes: &Codes,
        [at_review, now]: [&ProviderInstance; 2],
        findings: &mut Findings,
    ) {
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
            let is_fixed =
                |code, setting: Option<&ProviderArgument>| setting.is_none_or(|it| !may_change_at_apply(code, it.form));
            let is_the_callers =
                || self.same_known_caller() && is_fixed(codes.approved, approved) && is_fixed(codes.current, current);
            if let Some(rule) = self.freeing_rule(path, || accounts == Some(Ok(())) || is_the_callers()) {
                findings.tolerate(self.address, self.shown_path(path), rule.into());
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
}

fn shown_at<'p>(provider: &'p Provider, path: &Path) -> Option<&'p Value> {
    provider.settings.iter().find(|setting| setting.path == *path)?.shown.as_ref()
}

/// A data source shows the account that a role had during the plan. This role may name another by the apply.
fn may_change_at_apply(code: &Code, role: FormId) -> bool {
    const UNKNOWN_UNTIL_APPLY: [&str; 4] = ["applying", "timestamp", "uuid", "bcrypt"];
    code.forms_within(vec![role]).any(|form| match &form.shape {
        Shape::Operation(name) => {
            UNKNOWN_UNTIL_APPLY.contains(&name.trim_end_matches("..."))
                || name.starts_with("ephemeral.")
                || name.starts_with("provider::")
        }
        Shape::Attribute { value, .. } => matches!(value, Observed::Unknown(_)),
        Shape::EphemeralVariable(_) | Shape::File { .. } => true,
        Shape::Value(_) | Shape::NamedFiles | Shape::Settled => false,
    })
}
