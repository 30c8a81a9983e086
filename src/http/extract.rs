//! Extractors that refuse with a problem, and the checked names that requests carry.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use crate::error::{Code, Error, Result};

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Error))]
pub struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(Error))]
pub struct Query<T>(pub T);

impl From<PathRejection> for Error {
    fn from(rejection: PathRejection) -> Self {
        Code::InvalidRequest.because(rejection.body_text())
    }
}

impl From<QueryRejection> for Error {
    fn from(rejection: QueryRejection) -> Self {
        Code::InvalidRequest
            .because(rejection.body_text().replace("Failed to deserialize query string", "In the query"))
    }
}

/// JSON whatever the content type says, since `curl -d` calls everything a form.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for Json<T> {
    type Rejection = Error;

    async fn from_request(request: Request, service: &Shared) -> Result<Self> {
        let bytes = service.bodies.small(request.into_body()).await?;
        let invalid =
            |why| Code::InvalidRequest.because(format!("The body is not the JSON that this route takes: {why}."));
        // Through a map, since serde would also take an array for a struct.
        let object: serde_json::Map<_, _> =
            serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(invalid)?;
        serde_json::from_value(object.into()).map(Self).map_err(invalid)
    }
}

pub struct Form<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for Form<T> {
    type Rejection = Error;

    async fn from_request(request: Request, service: &Shared) -> Result<Self> {
        let bytes = service.bodies.small(request.into_body()).await?;
        serde_urlencoded::from_bytes(&bytes)
            .map(Self)
            .map_err(|why| Code::InvalidRequest.because(format!("In the form: {why}.")))
    }
}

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
    pub fn get(self) -> i64 {
        self.0.get().into()
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct RepositoryPath {
    owner: Name,
    repo: Name,
}

impl RepositoryPath {
    pub fn name(&self) -> String {
        format!("{}/{}", &*self.owner, &*self.repo)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PullPath {
    #[param(minimum = 1, value_type = u32)]
    pub number: Number,
}
