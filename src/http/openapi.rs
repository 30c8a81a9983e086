//! The parts of the API's description that no single handler states.

use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use super::problem::CONTENT_TYPE;
use crate::api::{CommitId, FullName, Label, Name, Problem};

#[derive(utoipa::OpenApi)]
#[openapi(security(("bearer" = [])), components(schemas(Problem, CommitId, FullName, Label, Name)))]
struct Outline;

pub fn outline() -> OpenApi {
    <Outline as utoipa::OpenApi>::openapi()
}

/// Any route may answer with a problem.
pub fn finish(mut api: OpenApi) -> OpenApi {
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("bearer", scheme);
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new()
        .description("A problem. On 429 and 503, obey `Retry-After`.")
        .content(CONTENT_TYPE, content)
        .build();
    for item in api.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }
    api
}
