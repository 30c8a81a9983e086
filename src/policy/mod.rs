//! Who must approve what, by repository and stack. Pure: no I/O, no async.

mod file;
mod other_stacks;
mod stack_files;

use std::collections::BTreeMap;
use std::time::Duration;

pub use file::{PolicyFile, Section, describe_toml_error};
use file::{covers_repository, covers_stack, normalized};
pub use other_stacks::OtherStacks;
use serde::Deserialize;
pub use stack_files::StackFiles;
use time::OffsetDateTime;

use crate::rules::{Glob, Rules};

pub const FILE: &str = ".github/planparity.toml";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    Report,
}

/// Logins, and teams as `org/team`, in lower case.
pub type Names = Vec<String>;

pub fn is_team(name: &str) -> bool {
    name.contains('/')
}

/// The policy in force for one stack.
#[derive(Clone, Debug)]
pub struct Policy {
    pub stack: String,
    pub deploy_branch: Option<String>,
    pub required_approvals: u8,
    by_author: BTreeMap<String, u8>,
    pub extra_approvals_to_destroy: u8,
    /// `None` means every writer.
    pub approvers: Option<Names>,
    pub emergency_approvers: Names,
    pub files: StackFiles,
    pub max_age: Option<Duration>,
    pub mode: Mode,
    pub apply_before_merge: bool,
    pub rules: Rules,
    /// Why the repository's file is invalid, as a sentence. The rest then comes from the last valid file.
    pub problem: Option<String>,
}

impl Policy {
    /// Within a file the last matching table wins, and the server's wins over the repository's.
    pub fn resolve(server: &PolicyFile, own: &PolicyFile, repository: &str, stack: &str) -> Self {
        let holds = |repositories: &[Glob], stacks: &[Glob]| {
            covers_repository(repositories, repository) && covers_stack(stacks, stack)
        };
        let holds_here = |section: &&Section| holds(&section.repositories, &section.stacks);
        let from_server: Vec<_> = server.policy.iter().rev().filter(holds_here).collect();
        let all: Vec<_> = from_server.iter().copied().chain(own.policy.iter().rev().filter(holds_here)).collect();
        macro_rules! setting {
            ($sections:expr, $name:ident) => {
                $sections.iter().find_map(|section| section.$name.clone())
            };
        }

        // A count that the server fixes holds for every author, unless the server says otherwise.
        let counts_from = if setting!(from_server, required_approvals).is_some() { &from_server } else { &all };
        let by_author = setting!(counts_from, required_approvals_by_author).unwrap_or_default();

        // `files` waives a review as a rule does, so the server refuses both together.
        let trusts_repository = setting!(from_server, repository_rules) != Some(false);
        let files_from = if trusts_repository { &all } else { &from_server };
        let files = files_from.iter().map(|section| &section.files[..]).find(|files| !files.is_empty());
        let own_rules = own.rule.iter().filter(|_| trusts_repository);
        let rules = server.rule.iter().chain(own_rules).filter(|rule| holds(&rule.repositories, &rule.stacks));

        let names = |names: Vec<String>| -> Names { names.iter().map(|name| normalized(name)).collect() };
        Self {
            stack: stack.to_owned(),
            deploy_branch: setting!(all, deploy_branch),
            required_approvals: setting!(all, required_approvals).unwrap_or(1),
            by_author: by_author.into_iter().map(|(author, count)| (author.to_lowercase(), count)).collect(),
            extra_approvals_to_destroy: setting!(all, extra_approvals_to_destroy).unwrap_or(0),
            approvers: setting!(all, approvers).filter(|names| !names.iter().any(|name| name == "*")).map(names),
            emergency_approvers: names(setting!(all, emergency_approvers).unwrap_or_default()),
            files: StackFiles::new(files.unwrap_or_default()),
            max_age: setting!(all, max_age_hours).map(|hours| Duration::from_hours(hours.into())),
            mode: setting!(all, mode).unwrap_or_default(),
            apply_before_merge: setting!(all, apply_before_merge).unwrap_or(false),
            rules: Rules { own: rules.cloned().collect() },
            problem: None,
        }
    }

    /// The policy while the repository's file is invalid. That file may have been meant to end report mode.
    pub fn resolve_invalid(
        server: &PolicyFile,
        last_valid: &PolicyFile,
        repository: &str,
        stack: &str,
        problem: &str,
    ) -> Self {
        Self {
            mode: Self::resolve(server, &PolicyFile::default(), repository, stack).mode,
            problem: Some(format!("{FILE} is invalid: {problem}.")),
            ..Self::resolve(server, last_valid, repository, stack)
        }
    }

    /// The count that `required_approvals_by_author` gives this login, if any.
    pub fn count_for_author(&self, login: &str) -> Option<u8> {
        self.by_author.get(&login.to_lowercase()).copied()
    }

    /// When a plan from this time becomes too old.
    pub fn expiry(&self, uploaded_at: OffsetDateTime) -> Option<OffsetDateTime> {
        uploaded_at.checked_add(self.max_age?.try_into().ok()?)
    }

    /// Says so if a plan from this time is too old now.
    pub fn too_old(&self, uploaded_at: OffsetDateTime, now: OffsetDateTime) -> Option<String> {
        let hours = self.max_age?.as_secs() / 3600;
        (now > self.expiry(uploaded_at)?).then(|| format!("It is older than the {hours} hours that the policy allows."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(server: &str, own: &str, stack: &str) -> Policy {
        Policy::resolve(&PolicyFile::parse(server).unwrap(), &PolicyFile::parse(own).unwrap(), "Acme/Infra", stack)
    }

    #[test]
    fn the_server_wins_and_later_tables_override() {
        let server = "[[policy]]\nrepositories = 'acme/*'\nstacks = 'prod/*'\nrequired_approvals = 2";
        let own = "[[policy]]\nrequired_approvals = 3\n[[policy]]\nrequired_approvals = 0\n\
                   required_approvals_by_author = { Dev = 1 }";
        let prod = resolve(server, own, "prod/net");
        assert_eq!((prod.required_approvals, prod.count_for_author("dev")), (2, None));
        let staging = resolve(server, own, "staging");
        assert_eq!((staging.required_approvals, staging.count_for_author("DEV")), (0, Some(1)));
    }

    #[test]
    fn the_server_can_refuse_a_repositorys_rules_and_files() {
        let own = "[[policy]]\nfiles = 'a'\n[[rule]]\naddress = 'variable.a'\nequivalence = 'ignore'\nreason = 'r'";
        let trusted = resolve("", own, "a");
        assert!(trusted.rules.own.len() == 1 && !trusted.files.includes("b/main.tf"));
        let refused = resolve("[[policy]]\nrepository_rules = false", own, "a");
        assert!(refused.rules.own.is_empty() && refused.files.includes("b/main.tf"));
    }

    #[test]
    fn a_stacks_files_are_all_but_markdown_unless_narrowed() {
        for (files, file, included) in [
            ("", "scripts/init.sh", true),
            ("", "Makefile", true),
            ("", "docs/README.MD", false),
            ("files = 'prod'", "prod/eu/main.tf", true),
            ("files = './prod/'", "prod/main.tf", true),
            ("files = 'prod'", "production/main.tf", false),
            ("files = 'prod/*'", "prod/README.md", false),
            ("files = ['prod', 'prod/*.md']", "prod/motd.md", true),
            ("files = '**/*.tf'", "main.tf", true),
            ("files = 'prod/**/*.tf'", "prod/main.tf", true),
            ("files = '.'", "a/b.json", true),
        ] {
            let policy = resolve("", &format!("[[policy]]\n{files}"), "a");
            assert_eq!(policy.files.includes(file), included, "{files} and {file}");
        }
    }

    #[test]
    fn errors_say_where() {
        let error = |text| PolicyFile::parse(text).unwrap_err();
        assert!(error("[[policy]]\n\nrequired_aprovals = 1").starts_with("line 3: unknown field `required_aprovals`"));
        assert_eq!(error("[[rule]]\ntype = 'a'\nequivalence = 'ignore'\nreason = 'r'"), "rule 1: name a `path`");
        assert!(error("[[policy]]\nstacks = []").contains("the list is empty"));
        assert!(error("[[policy]]\nfiles = ['*.{tf,hcl}']").contains("only `*` is special"));
    }

    #[test]
    fn a_file_from_windows_reads_the_same() {
        assert_eq!(resolve("", "\u{feff}[[policy]]\r\nmode = \"report\"\r\n", "a").mode, Mode::Report);
    }
}
