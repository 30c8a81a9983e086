//! A plan that comes as `multipart/form-data`, together with its saved plan or with what the client made of that.

use axum::http::{HeaderMap, header};
use bytes::Bytes;

use crate::error::{Code, Error, Result};

/// The parts of a request. Each may be compressed.
pub struct PlanParts {
    pub json: Vec<u8>,
    pub extra: Option<Extra>,
}

pub enum Extra {
    /// The file that `plan -out` wrote.
    Saved(Vec<u8>),
    /// The same, as the client has read it.
    Source(Vec<u8>),
}

const USAGE: &str = "Send `-F plan=@plan.json -F saved=@tfplan`.";

/// A body of any other type is the JSON itself.
pub async fn split(headers: &HeaderMap, body: Vec<u8>) -> Result<PlanParts> {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let Ok(boundary) = multer::parse_boundary(content_type) else { return Ok(PlanParts { json: body, extra: None }) };
    let whole = futures_util::stream::iter([Ok::<_, std::convert::Infallible>(Bytes::from(body))]);
    let mut form = multer::Multipart::new(whole, boundary);
    let damaged = |_| invalid("The form is damaged or cut short.");
    let mut json = None;
    let mut extra = None;
    while let Some(field) = form.next_field().await.map_err(damaged)? {
        let name = field.name().unwrap_or_default().to_owned();
        let content = Vec::from(field.bytes().await.map_err(damaged)?);
        match name.as_str() {
            "plan" if json.is_none() => json = Some(content),
            "saved" if extra.is_none() => extra = Some(Extra::Saved(content)),
            "source" if extra.is_none() => extra = Some(Extra::Source(content)),
            _ => return Err(invalid("The form may have one `plan`, and one `saved`, and no other field.")),
        }
    }
    Ok(PlanParts {
        json: json.ok_or_else(|| invalid("The form has no `plan`, which is the output of `show -json`."))?,
        extra,
    })
}

fn invalid(why: &str) -> Error {
    Code::InvalidRequest.because(format!("{why} {USAGE}"))
}
