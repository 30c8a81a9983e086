//! Which attributes are compared in which way. The built-in table is `config/rules.toml`.

mod pattern;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::HashMap;
pub use pattern::{Glob, PathPattern, one_or_many};
use serde::Deserialize;

use crate::value::document::Format;
use crate::value::{Step, Text, without_keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Equivalence {
    Ignore,
    Bookkeeping,
    Autoscaled,
    Json,
    IamPolicy,
    Yaml,
    LocalPath,
    MergeCommit,
    Credential,
    DefaultTags,
    StateOnly,
    Identity,
    Target,
    Role,
    Caller,
}

impl Equivalence {
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Json => Some(Format::Json),
            Self::IamPolicy => Some(Format::IamPolicy),
            Self::Yaml => Some(Format::Yaml),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default, rename = "type", deserialize_with = "one_or_many")]
    types: Vec<Glob>,
    #[serde(default, rename = "address", deserialize_with = "one_or_many")]
    addresses: Vec<Glob>,
    #[serde(default, rename = "path", deserialize_with = "one_or_many")]
    pub paths: Vec<PathPattern>,
    pub equivalence: Equivalence,
    /// Sibling attributes that the equivalence depends on.
    #[serde(default)]
    pub beside: Vec<String>,
    pub reason: String,
    /// For a built-in rule, the edition of the table that first had it. Stored digests depend on the rules of their time.
    #[serde(default = "first_edition")]
    pub since: u32,
    #[serde(default, deserialize_with = "one_or_many")]
    pub repositories: Vec<Glob>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub stacks: Vec<Glob>,
}

pub const FIRST_EDITION: u32 = 1;

fn first_edition() -> u32 {
    FIRST_EDITION
}

impl Rule {
    /// Says what is wrong with a rule that a user wrote.
    pub fn validate(&self) -> Result<(), &'static str> {
        use Equivalence::{Caller, DefaultTags, Identity, Ignore, LocalPath, Role, StateOnly, Target};
        let all_under = |prefix: &str| {
            self.types.is_empty() && self.addresses.iter().all(|address| address.text().starts_with(prefix))
        };
        Err(match self.equivalence {
            _ if self.types.is_empty() && self.addresses.is_empty() => "name a `type` or an `address`",
            _ if self.reason.trim().is_empty() => "give a `reason`",
            _ if self.since != FIRST_EDITION => "`since` is only for the built-in rules",
            Identity | Target | Role | Caller | StateOnly => "this equivalence is only for the built-in rules",
            LocalPath | DefaultTags if self.beside.is_empty() => "name the attributes that it depends on in `beside`",
            other if other != Ignore && all_under("variable.") => "a variable can only be waived, with \"ignore\"",
            _ if self.paths.is_empty() && !all_under("variable.") && !all_under("output.") => "name a `path`",
            _ => return Ok(()),
        })
    }

    fn names(&self, subject: Subject) -> bool {
        let any = |globs: &[Glob], text: &str| globs.iter().any(|glob| glob.matches(text));
        (self.types.is_empty() || !subject.type_name.is_empty() && any(&self.types, subject.type_name))
            && (self.addresses.is_empty()
                || any(&self.addresses, subject.address)
                || any(&self.addresses, &without_keys(subject.address)))
    }

    pub fn covers(&self, path: &[Step]) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|pattern| pattern.covers(path))
    }
}

/// What a rule is asked about. Outputs, variables and providers have no type.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub type_name: &'a str,
    pub address: &'a str,
}

impl<'a> Subject<'a> {
    pub fn untyped(address: &'a str) -> Self {
        Self { type_name: "", address }
    }
}

static BUILT_IN: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        rule: Vec<Rule>,
    }
    toml::from_str::<Table>(include_str!("../../config/rules.toml")).expect("the built-in rules are valid").rule
});

/// The built-in rules, and a user's own.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub own: Vec<Rule>,
}

impl Rules {
    pub fn built_in() -> &'static Self {
        static NONE_ADDED: Rules = Rules { own: Vec::new() };
        &NONE_ADDED
    }

    /// The built-in rules that name this type and no address. Plans have many objects and few types.
    pub fn built_in_for_type(type_name: &str) -> Rc<Applicable<'static>> {
        const MOST_TYPES: usize = 4096;
        thread_local!(static BY_TYPE: RefCell<HashMap<Text, Rc<Applicable<'static>>>> = RefCell::default());
        BY_TYPE.with_borrow_mut(|by_type| {
            if by_type.len() > MOST_TYPES {
                by_type.clear();
            }
            let find = || Rc::new(Self::built_in().about(Subject { type_name, address: "" }));
            by_type.entry(type_name.into()).or_insert_with(find).clone()
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.own.iter().chain(BUILT_IN.iter())
    }

    /// Whether [`Self::built_in_for_type`] gives all rules for a resource of this type.
    pub fn go_by_type_alone(&self, type_name: &str) -> bool {
        static NAMING_BOTH: LazyLock<Vec<&Rule>> = LazyLock::new(|| {
            BUILT_IN.iter().filter(|rule| !rule.types.is_empty() && !rule.addresses.is_empty()).collect()
        });
        self.own.is_empty() && !NAMING_BOTH.iter().flat_map(|rule| &rule.types).any(|glob| glob.matches(type_name))
    }

    pub fn about(&self, subject: Subject) -> Applicable<'_> {
        Applicable(self.iter().filter(|rule| rule.names(subject)).collect())
    }
}

/// The rules that name one subject.
pub struct Applicable<'a>(Vec<&'a Rule>);

impl<'a> Applicable<'a> {
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// The rules as they stood in that edition.
    pub fn up_to(&self, edition: u32) -> Self {
        Self(self.iter().filter(|rule| rule.since <= edition).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a Rule> {
        self.0.iter().copied()
    }

    /// A block of credentials may also hold a target, which still counts.
    pub fn is_credential(&self, path: &[Step]) -> bool {
        self.find(path, Equivalence::Credential).is_some() && self.find(path, Equivalence::Target).is_none()
    }

    pub fn at(&self, path: &[Step]) -> impl Iterator<Item = &'a Rule> {
        self.0.iter().copied().filter(move |rule| rule.covers(path))
    }

    pub fn find(&self, path: &[Step], equivalence: Equivalence) -> Option<&'a Rule> {
        self.all(equivalence).find(|rule| rule.covers(path))
    }

    pub fn all(&self, equivalence: Equivalence) -> impl Iterator<Item = &'a Rule> {
        self.0.iter().copied().filter(move |rule| rule.equivalence == equivalence)
    }

    /// The wildcard-free paths that have this equivalence.
    pub fn paths(&self, equivalence: Equivalence) -> impl Iterator<Item = Vec<Step>> {
        self.all(equivalence).flat_map(|rule| &rule.paths).filter_map(PathPattern::literal)
    }
}
