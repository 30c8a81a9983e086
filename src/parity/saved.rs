//! What saved plans say about a whole plan: its state, and its providers' versions.

use std::collections::BTreeSet;

use super::findings::{Difference, DifferenceKind, Findings, Shown, Tolerance};
use crate::plan::{Plan, StateName, StateSetting, provider_kind};
use crate::value::Value;

/// Empty unless both plans name their state.
pub fn state_differences(approved: &Plan, current: &Plan) -> Vec<Difference> {
    let (Some(approved), Some(current)) = (state_of(approved), state_of(current)) else { return Vec::new() };
    let difference = |path: &str, approved, current| Difference {
        path: path.to_owned(),
        cause: Some("The job uses another backend or workspace than the one that was reviewed.".to_owned()),
        ..Difference::new("state", DifferenceKind::State, approved, current)
    };
    let names: BTreeSet<_> = approved.settings.iter().chain(&current.settings).map(|it| it.name.as_str()).collect();
    let differs =
        |name: &&str| setting(approved, name).map(|it| it.digest) != setting(current, name).map(|it| it.digest);
    // Another backend has other settings too.
    let names: Vec<_> = if differs(&"backend") { vec!["backend"] } else { names.into_iter().filter(differs).collect() };
    let mut differences: Vec<_> = names
        .iter()
        .map(|name| difference(name, shown(setting(approved, name)), shown(setting(current, name))))
        .collect();

    differences.sort_by_key(|difference| difference.path != "workspace");

    // A state has no lineage before its first apply.
    let both_have_lineage = !approved.lineage.is_empty() && !current.lineage.is_empty();
    if both_have_lineage && approved.lineage != current.lineage {
        let [approved, current] = [approved, current].map(|it| Shown::Value(Some(Value::String(it.lineage.clone()))));
        differences.push(difference("lineage", approved, current));
    }
    differences
}

fn state_of(plan: &Plan) -> Option<&StateName> {
    plan.saved.as_ref()?.state.as_ref()
}

fn setting<'a>(state: &'a StateName, name: &str) -> Option<&'a StateSetting> {
    state.settings.iter().find(|setting| setting.name == name)
}

fn shown(setting: Option<&StateSetting>) -> Shown {
    match setting {
        None => Shown::Nothing("(not set)"),
        Some(StateSetting { shown: Some(text), .. }) => Shown::Value(Some(Value::String(text.clone()))),
        Some(_) => Shown::Nothing("(not shown)"),
    }
}

/// What another version does differently shows in the effects.
pub fn report_provider_versions(approved: &Plan, current: &Plan, findings: &mut Findings) {
    let (Some(approved), Some(current)) = (&approved.saved, &current.saved) else { return };
    let at_review: foldhash::HashMap<_, _> =
        approved.provider_versions.iter().map(|it| (&it.source, &it.version)).collect();
    for now in &current.provider_versions {
        if let Some(then) = at_review.get(&now.source).filter(|then| ***then != now.version) {
            let address = provider_kind(&now.source);
            let reason = format!("It was {then} at review, and is {} now.", now.version);
            findings.tolerate(&address, "version".to_owned(), Tolerance::provider_version(&reason));
        }
    }
}

/// Why a plan's code can't be compared, if it can't.
pub fn why_no_code(plan: &Plan) -> Option<&str> {
    match plan.saved.as_ref().map(|saved| &saved.code) {
        None => Some("only the JSON was given"),
        Some(Err(why)) => Some(why),
        Some(Ok(_)) if plan.code().is_none() => Some("another version of planparity read its saved plan"),
        Some(Ok(_)) => None,
    }
}
