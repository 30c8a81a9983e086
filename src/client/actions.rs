//! What GitHub Actions tells a job, and what a job can tell it. Elsewhere, these do nothing.

use std::io::Write;

use anyhow::Context;
use serde_json::Value;

use crate::report::values::printable;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn event() -> Option<Value> {
    serde_json::from_slice(&std::fs::read(variable("GITHUB_EVENT_PATH")?).ok()?).ok()
}

pub fn pull() -> Option<u32> {
    event()?["pull_request"]["number"].as_u64()?.try_into().ok()
}

/// For an open pull request, its head: `GITHUB_SHA` is then a test merge that nobody reviews.
pub fn commit() -> Option<String> {
    let open = event().filter(|event| event["pull_request"]["merged"] != true);
    open.and_then(|event| Some(event["pull_request"]["head"]["sha"].as_str()?.to_owned()))
        .or_else(|| variable("GITHUB_SHA"))
}

/// The outer error is final. The inner one may pass.
pub fn oidc_token(
    http: &reqwest::Client,
    audience: &str,
) -> anyhow::Result<impl Future<Output = reqwest::Result<String>>> {
    #[derive(serde::Deserialize)]
    struct Issued {
        value: String,
    }
    let missing = match variable("GITHUB_ACTIONS") {
        Some(_) => {
            "This job can't get an OIDC token. Give it `permissions: id-token: write`. Runs from forks never get one."
        }
        None => "There is no token. Set PLANPARITY_TOKEN.",
    };
    let (url, token) =
        variable("ACTIONS_ID_TOKEN_REQUEST_URL").zip(variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")).context(missing)?;
    let audience = variable("PLANPARITY_OIDC_AUDIENCE").unwrap_or_else(|| audience.to_owned());
    let request =
        http.get(url).query(&[("audience", audience)]).bearer_auth(token).timeout(std::time::Duration::from_secs(30));
    Ok(async { Ok(request.send().await?.error_for_status()?.json::<Issued>().await?.value) })
}

fn append(name: &str, text: &str) -> anyhow::Result<()> {
    let Some(file) = variable(name) else { return Ok(()) };
    let written = std::fs::File::options()
        .append(true)
        .create(true)
        .open(file)
        .and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("can't write to {name}"))
}

pub fn summarize(markdown: &str) -> anyhow::Result<()> {
    append("GITHUB_STEP_SUMMARY", &format!("{markdown}\n"))
}

pub fn set_outputs(outputs: &[(&str, &str)]) -> anyhow::Result<()> {
    // No value can guess it, so none can end itself and set another output.
    let end = crate::vault::random_token();
    append(
        "GITHUB_OUTPUT",
        &outputs.iter().map(|(name, value)| format!("{name}<<{end}\n{value}\n{end}\n")).collect::<String>(),
    )
}

/// On standard error, so that standard output stays the report alone.
pub fn annotate(level: &str, title: &str, message: &str) {
    if variable("GITHUB_ACTIONS").is_some() {
        let escaped = |line: &str| printable(line).replace('%', "%25");
        let message: Vec<_> = message.lines().map(escaped).collect();
        eprintln!(
            "::{level} title={}::{}",
            escaped(title).replace(':', "%3A").replace(',', "%2C"),
            message.join("%0A")
        );
    }
}
