//! Extractors that refuse with a problem.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::Shared;
use crate::api::{Name, Number};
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
