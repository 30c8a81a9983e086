//! Which files a change touches.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::policy::StackFiles;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Files {
    Listed(Vec<String>),
    /// GitHub could not list them, so the change may touch any file.
    Unknown,
}

impl Files {
    pub const NONE: Self = Self::Listed(Vec::new());

    pub fn touch(&self, stack: &StackFiles) -> bool {
        match self {
            Self::Listed(files) => files.iter().any(|file| stack.includes(file)),
            Self::Unknown => true,
        }
    }

    pub fn first_among(&self, stack: &StackFiles) -> Option<&String> {
        match self {
            Self::Listed(files) => files.iter().find(|file| stack.includes(file)),
            Self::Unknown => None,
        }
    }

    pub fn may_include(&self, name: &str) -> bool {
        match self {
            Self::Listed(files) => files.iter().any(|file| file == name),
            Self::Unknown => true,
        }
    }
}

/// For each changed file, a digest of its change that a rebase leaves as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diff(pub BTreeMap<String, String>);

impl Diff {
    pub fn files(&self) -> Files {
        Files::Listed(self.0.keys().cloned().collect())
    }

    /// The files that only one of the two changes, or that they change differently.
    pub fn differences(&self, other: &Self) -> Files {
        let differing = self.0.keys().filter(|file| self.0.get(*file) != other.0.get(*file));
        let added = other.0.keys().filter(|file| !self.0.contains_key(*file));
        Files::Listed(differing.chain(added).cloned().collect())
    }
}
