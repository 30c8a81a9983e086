//! The names that requests carry, checked as they are read.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::ids::{PullNumber, Sha};

/// A string that has passed a test, which the API's description states as a pattern.
macro_rules! checked {
    ($name:ident, $pattern:literal, $problem:literal, $clean:expr) => {
        #[derive(Clone, Debug, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        #[schema(pattern = $pattern)]
        pub struct $name(pub String);

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, &'static str> {
                let clean: fn(String) -> Option<String> = $clean;
                clean(text).map(Self).ok_or($problem)
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }
    };
}

fn is_word(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn is_github_name(text: &str) -> bool {
    is_word(text, 100) && text.bytes().any(|byte| byte != b'.')
}

checked!(
    Label,
    r"^[^\x00-\x1f\x7f-\x9f]{1,200}$",
    "expected 1 to 200 characters, with no control character and no space at either end",
    |text| {
        ((1..=200).contains(&text.chars().count()) && !text.contains(char::is_control) && text.trim() == text)
            .then_some(text)
    }
);
checked!(CommitId, "^[A-Za-z0-9._-]{1,64}$", "expected a commit id, as `git rev-parse HEAD` prints it", |text| {
    is_word(&text, 64).then(|| text.to_lowercase())
});
checked!(Name, "^[A-Za-z0-9._-]{1,100}$", "expected a name as GitHub allows it", |text| is_github_name(&text)
    .then_some(text));
checked!(FullName, "^[A-Za-z0-9._-]{1,100}/[A-Za-z0-9._-]{1,100}$", "expected OWNER/NAME", |text| {
    text.split_once('/').is_some_and(|(owner, name)| is_word(owner, 100) && is_word(name, 100)).then_some(text)
});
checked!(Reason, r"\S", "expected a reason, for the audit log", |text| (!text.trim().is_empty()).then_some(text));

pub fn default_stack() -> Label {
    Label("default".to_owned())
}

/// A pull request's number.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[schema(value_type = u32)]
pub struct Number(std::num::NonZeroU32);

impl Number {
    pub fn get(self) -> PullNumber {
        PullNumber(self.0.get().into())
    }
}

impl CommitId {
    pub fn get(self) -> Sha {
        Sha(self.0)
    }
}
