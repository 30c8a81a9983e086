//! Takes the credentials that provider blocks spell out from a plan's JSON. No comparison reads them.

use std::ops::Range;

use serde_json::Value as Json;

use super::address::provider_source;
use super::raw::Configuration;
use crate::plan::provider_kind;
use crate::rules::{Applicable, FIRST_EDITION, Rules, Subject};
use crate::value::{Path, Step};

/// A part of the JSON, and what to send in its place.
pub struct Replacement {
    pub range: Range<usize>,
    pub text: String,
}

/// `configuration` is parsed from a slice of `bytes`. The result is in the order of the text.
pub fn replacements(configuration: &Configuration, bytes: &[u8]) -> Vec<Replacement> {
    let mut found = Vec::new();
    for config in configuration.provider_config.values() {
        let Some(raw) = config.expressions.map(serde_json::value::RawValue::get) else { continue };
        let Ok(written) = serde_json::from_str::<Json>(raw) else { continue };
        let source = provider_source(if config.full_name.is_empty() { &config.name } else { &config.full_name });
        let kind = provider_kind(source);
        let mut cleaned = written.clone();
        clean(&mut cleaned, &mut Path::new(), &Rules::built_in().about(Subject::untyped(&kind)));
        if cleaned != written {
            let start = raw.as_ptr().addr() - bytes.as_ptr().addr();
            found.push(Replacement { range: start..start + raw.len(), text: cleaned.to_string() });
        }
    }
    found.sort_by_key(|replacement| replacement.range.start);
    found
}

fn clean(setting: &mut Json, path: &mut Path, rules: &Applicable) {
    if let Some(constant) = setting.get_mut("constant_value") {
        return clean_constant(constant, path, rules);
    }
    let children: Vec<_> = match setting {
        Json::Object(fields) => fields.iter_mut().map(|(name, field)| (Step::Key(name.into()), field)).collect(),
        Json::Array(blocks) => (0..).map(Step::Index).zip(blocks).collect(),
        _ => Vec::new(),
    };
    for (step, child) in children {
        path.push(step);
        clean(child, path, rules);
        path.pop();
    }
}

/// Inside a constant, only the keys that `providers` splits it by are taken out. The rest is compared as one digest,
/// which must stay as stored plans have it.
fn clean_constant(constant: &mut Json, path: &Path, rules: &Applicable) {
    let hidden = || Json::from("(credential)");
    if rules.is_credential(path) && !constant.is_null() {
        *constant = hidden();
    }
    let splitting_rules = rules.up_to(FIRST_EDITION);
    for (key, field) in constant.as_object_mut().into_iter().flatten() {
        if splitting_rules.is_credential(&[&path[..], &[Step::Key(key.into())]].concat()) {
            *field = hidden();
        }
    }
}
