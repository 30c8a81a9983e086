//! The policy as people write it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Mode;
use super::stack_files::FilePattern;
use crate::rules::{Glob, Rule, one_or_many};

const MAX_BYTES: usize = 256 << 10;

/// One `[[policy]]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    #[serde(deserialize_with = "one_or_many")]
    pub(super) repositories: Vec<Glob>,
    #[serde(deserialize_with = "one_or_many")]
    pub(super) stacks: Vec<Glob>,
    pub(super) deploy_branch: Option<String>,
    pub(super) required_approvals: Option<u8>,
    pub(super) required_approvals_by_author: Option<BTreeMap<String, u8>>,
    pub(super) extra_approvals_to_destroy: Option<u8>,
    pub(super) approvers: Option<Vec<String>>,
    pub(super) emergency_approvers: Option<Vec<String>>,
    #[serde(deserialize_with = "one_or_many")]
    pub(super) files: Vec<FilePattern>,
    pub(super) max_age_hours: Option<u32>,
    pub(super) mode: Option<Mode>,
    pub(super) apply_before_merge: Option<bool>,
    pub(super) repository_rules: Option<bool>,
}

/// A repository's policy file, or that part of the server's configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFile {
    pub policy: Vec<Section>,
    pub rule: Vec<Rule>,
}

/// Names the line without quoting it, since a configuration file holds secrets.
pub fn describe_toml_error(text: &str, error: &toml::de::Error) -> String {
    let line = error.span().and_then(|span| text.get(..span.start)).map(|before| before.matches('\n').count() + 1);
    line.map_or_else(|| error.message().to_owned(), |line| format!("line {line}: {}", error.message()))
}

/// Whether a table or a rule with these patterns holds for a repository. No patterns means all.
pub(super) fn covers_repository(patterns: &[Glob], repository: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches_any_case(repository))
}

pub(super) fn covers_stack(patterns: &[Glob], stack: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(stack))
}

/// A login or a team as it is compared.
pub(super) fn normalized(name: &str) -> String {
    name.trim_start_matches('@').to_lowercase()
}

impl PolicyFile {
    /// The error says where the file is wrong.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is larger than {} KiB", MAX_BYTES >> 10));
        }
        let file: Self = toml::from_str(text).map_err(|error| describe_toml_error(text, &error))?;
        file.validate().map(|()| file)
    }

    pub fn validate(&self) -> Result<(), String> {
        for (number, rule) in (1..).zip(&self.rule) {
            rule.validate().map_err(|problem| format!("rule {number}: {problem}"))?;
        }
        for (number, section) in (1..).zip(&self.policy) {
            let is_bad = |name: &String| name.is_empty() || name.contains(|it: char| it.is_control() || it == ' ');
            let people = section.approvers.iter().chain(&section.emergency_approvers).flatten();
            if let Some(name) = people.chain(&section.deploy_branch).find(|name| is_bad(name)) {
                return Err(format!("policy {number}: {name:?} is not a name"));
            }
            if section.approvers.as_ref().is_some_and(Vec::is_empty) {
                return Err(format!("policy {number}: `approvers` is empty; write [\"*\"] for every writer"));
            }
        }
        Ok(())
    }

    /// The teams that `approvers` names for any stack of a repository.
    pub fn approving_teams(&self, repository: &str) -> impl Iterator<Item = String> {
        let sections = self.policy.iter().filter(|section| covers_repository(&section.repositories, repository));
        let names = sections.flat_map(|section| section.approvers.iter().flatten());
        names.filter(|name| super::is_team(name)).map(|name| normalized(name))
    }
}
