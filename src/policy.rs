//! Who must approve what, by repository and stack. Pure: no I/O, no async.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::rules::{Glob, Rule, Rules, one_or_many};

pub const FILE: &str = ".github/planparity.toml";
const MAX_FILE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    Report,
}

/// One `[[policy]]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    #[serde(deserialize_with = "one_or_many")]
    repositories: Vec<Glob>,
    #[serde(deserialize_with = "one_or_many")]
    stacks: Vec<Glob>,
    deploy_branch: Option<String>,
    required_approvals: Option<u8>,
    required_approvals_by_author: Option<BTreeMap<String, u8>>,
    extra_approvals_to_destroy: Option<u8>,
    approvers: Option<Vec<String>>,
    emergency_approvers: Option<Vec<String>>,
    max_age_hours: Option<u32>,
    mode: Option<Mode>,
    apply_before_merge: Option<bool>,
    repository_rules: Option<bool>,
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

impl PolicyFile {
    /// The error says where the file is wrong.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_FILE_BYTES {
            return Err(format!("it is larger than {} KiB", MAX_FILE_BYTES >> 10));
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
}

/// The policy in force for one stack.
#[derive(Clone, Debug)]
pub struct Policy {
    pub deploy_branch: Option<String>,
    required_approvals: u8,
    by_author: BTreeMap<String, u8>,
    extra_approvals_to_destroy: u8,
    /// Logins and `org/team` names. Empty means every writer.
    pub approvers: Vec<String>,
    pub emergency_approvers: Vec<String>,
    pub max_age: Option<Duration>,
    pub mode: Mode,
    pub apply_before_merge: bool,
    pub rules: Rules,
}

impl Policy {
    /// Within a file the last matching table wins, and the server's wins over the repository's.
    pub fn resolve(server: &PolicyFile, own: &PolicyFile, repository: &str, stack: &str) -> Self {
        let applies = |repositories: &[Glob], stacks: &[Glob]| {
            (repositories.is_empty() || repositories.iter().any(|glob| glob.matches_any_case(repository)))
                && (stacks.is_empty() || stacks.iter().any(|glob| glob.matches(stack)))
        };
        let sections = |file: &'_ PolicyFile| -> Vec<Section> {
            file.policy.iter().rev().filter(|it| applies(&it.repositories, &it.stacks)).cloned().collect()
        };
        let from_server = sections(server);
        let all = [from_server.clone(), sections(own)].concat();
        macro_rules! setting {
            ($sections:expr, $name:ident) => {
                $sections.iter().find_map(|section| section.$name.clone())
            };
        }
        // A count that the server fixes holds for every author, unless the server says otherwise.
        let counts = if setting!(from_server, required_approvals).is_some() { &from_server } else { &all };
        let by_author = setting!(counts, required_approvals_by_author).unwrap_or_default();
        let own_rules = own.rule.iter().filter(|_| setting!(from_server, repository_rules) != Some(false));
        let rules = server.rule.iter().chain(own_rules).filter(|rule| applies(&rule.repositories, &rule.stacks));
        let names = |names: Option<Vec<String>>| -> Vec<String> {
            names.unwrap_or_default().iter().map(|name| name.trim_start_matches('@').to_lowercase()).collect()
        };
        Self {
            deploy_branch: setting!(all, deploy_branch),
            required_approvals: setting!(all, required_approvals).unwrap_or(1),
            by_author: by_author.into_iter().map(|(author, count)| (author.to_lowercase(), count)).collect(),
            extra_approvals_to_destroy: setting!(all, extra_approvals_to_destroy).unwrap_or(0),
            approvers: names(setting!(all, approvers).filter(|names| !names.iter().any(|name| name == "*"))),
            emergency_approvers: names(setting!(all, emergency_approvers)),
            max_age: setting!(all, max_age_hours).map(|hours| Duration::from_hours(hours.into())),
            mode: setting!(all, mode).unwrap_or_default(),
            apply_before_merge: setting!(all, apply_before_merge).unwrap_or(false),
            rules: Rules { own: rules.cloned().collect() },
        }
    }

    /// The stricter of two policies, in all that a check uses.
    pub fn tightened_by(mut self, other: &Self) -> Self {
        self.mode = self.mode.min(other.mode);
        self.rules.own.retain(|rule| other.rules.own.contains(rule));
        self.emergency_approvers.retain(|name| other.emergency_approvers.contains(name));
        self.by_author
            .retain(|author, count| *count > self.required_approvals || other.by_author.get(author) == Some(count));
        self.required_approvals = self.required_approvals.max(other.required_approvals);
        self.extra_approvals_to_destroy = self.extra_approvals_to_destroy.max(other.extra_approvals_to_destroy);
        self.max_age = self.max_age.into_iter().chain(other.max_age).min();
        if !other.approvers.is_empty() {
            self.approvers.clone_from(&other.approvers);
        }
        self
    }

    /// Says so if a plan from this time is too old.
    pub fn expiry(&self, uploaded_at: OffsetDateTime) -> Option<String> {
        let age = self.max_age.filter(|age| OffsetDateTime::now_utc() - uploaded_at > *age)?;
        Some(format!("It is older than the {} hours that the policy allows.", age.as_secs() / 3600))
    }

    /// Whether this author needs fewer approvals than others, which holds only for their own pushes.
    pub fn favours(&self, author: &str) -> bool {
        self.by_author.get(&author.to_lowercase()).is_some_and(|count| *count < self.required_approvals)
    }

    pub fn required_approvals(&self, author: &Author, destroys: bool) -> usize {
        let own = self
            .by_author
            .get(&author.login.to_lowercase())
            .filter(|_| author.sole_pusher || !self.favours(&author.login));
        let extra = if destroys { self.extra_approvals_to_destroy } else { 0 };
        usize::from(*own.unwrap_or(&self.required_approvals)) + usize::from(extra)
    }

    /// Who may approve a denied plan that holds changes by these authors.
    pub fn quorum(&self, authors: &[Author], destroys: bool) -> Quorum {
        let required = |author| self.required_approvals(author, destroys);
        let most =
            authors.iter().map(required).max().unwrap_or_else(|| self.required_approvals(&Author::default(), destroys));
        Quorum {
            required: most.max(1),
            approvers: if most == 0 { Vec::new() } else { self.approvers.clone() },
            emergency_approvers: self.emergency_approvers.clone(),
            excluded: authors.iter().filter(|author| required(author) > 0).map(|it| it.login.to_lowercase()).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Author {
    pub login: String,
    /// Whether they made every push to their pull request.
    pub sole_pusher: bool,
}

/// Who may approve a denied check. It is stored with the check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quorum {
    pub required: usize,
    pub approvers: Vec<String>,
    pub emergency_approvers: Vec<String>,
    /// The authors of the changes.
    pub excluded: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(server: &str, own: &str, stack: &str) -> Policy {
        Policy::resolve(&PolicyFile::parse(server).unwrap(), &PolicyFile::parse(own).unwrap(), "Acme/Infra", stack)
    }

    fn author(login: &str, sole_pusher: bool) -> Author {
        Author { login: login.into(), sole_pusher }
    }

    #[test]
    fn the_server_wins_and_later_tables_override() {
        let server = "[[policy]]\nrepositories = 'acme/*'\nstacks = 'prod/*'\nrequired_approvals = 2";
        let own = "[[policy]]\nrequired_approvals = 3\n[[policy]]\nrequired_approvals = 0\n\
                   required_approvals_by_author = { dev = 0 }";
        assert_eq!(resolve(server, own, "prod/net").required_approvals(&author("dev", true), false), 2);
        assert_eq!(resolve(server, own, "staging").required_approvals(&author("other", true), false), 0);
    }

    #[test]
    fn a_lower_count_needs_every_push_and_a_higher_one_does_not() {
        let policy = resolve("", "[[policy]]\nrequired_approvals_by_author = { 'Bot[bot]' = 0, intern = 2 }", "a");
        assert_eq!(policy.required_approvals(&author("bot[bot]", true), false), 0);
        assert_eq!(policy.required_approvals(&author("bot[bot]", false), false), 1);
        assert_eq!(policy.required_approvals(&author("intern", false), false), 2);
    }

    #[test]
    fn the_server_can_refuse_a_repositorys_rules() {
        let own = "[[rule]]\naddress = 'variable.a'\nequivalence = 'ignore'\nreason = 'r'";
        assert_eq!(resolve("", own, "a").rules.own.len(), 1);
        assert!(resolve("[[policy]]\nrepository_rules = false", own, "a").rules.own.is_empty());
    }

    #[test]
    fn errors_say_where() {
        let error = |text| PolicyFile::parse(text).unwrap_err();
        assert!(error("[[policy]]\n\nrequired_aprovals = 1").starts_with("line 3: unknown field `required_aprovals`"));
        assert_eq!(error("[[rule]]\ntype = 'a'\nequivalence = 'ignore'\nreason = 'r'"), "rule 1: name a `path`");
        assert!(error("[[policy]]\nstacks = []").contains("the list is empty"));
    }

    #[test]
    fn a_file_from_windows_reads_the_same() {
        assert_eq!(resolve("", "\u{feff}[[policy]]\r\nmode = \"report\"\r\n", "a").mode, Mode::Report);
    }
}
