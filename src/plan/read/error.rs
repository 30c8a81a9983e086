//! Why a file is not a plan, and what to run instead. No message quotes the file: it may hold secrets.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use crate::value::ParseError;

const RENDER: &str =
    "Run `terraform plan -out=tfplan`, then `terraform show -json tfplan > plan.json` (or use `tofu`).";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("This is empty. A failed `show` leaves an empty file, so check its exit status. {RENDER}")]
    Empty,
    #[error("This is a binary plan file. Render it with `terraform show -json FILE` (or `tofu`), and give both.")]
    Binary,
    #[error("This is not UTF-8, nor UTF-16 with a byte-order mark. Save the output of `show -json` as UTF-8.")]
    Encoding,
    #[error("This is the log stream of `plan -json` or `apply -json`, not a plan. {RENDER}")]
    LogStream,
    #[error("This is state, as `show -json` prints it when no plan file is named. {RENDER}")]
    ShownState,
    #[error("This is a raw state file, not a plan. {RENDER}")]
    RawState,
    #[error("This is an encrypted OpenTofu plan or state. Render the plan with `tofu show -json FILE`.")]
    Encrypted,
    #[error("This only points to a run in HCP Terraform. Render the plan with `terraform show -json FILE`.")]
    RemotePointer,
    #[error(
        "This is HCP Terraform's redacted plan, in which a changed secret can't be seen. \
         Use the unredacted JSON from `terraform show -json FILE`."
    )]
    Redacted,
    #[error("This is text output or an error message, not JSON. Check the exit status of `show`. {RENDER}")]
    Text,
    #[error(
        "There is other text around the JSON. Keep standard error apart: no `2>&1` after `terraform show -json FILE`."
    )]
    MixedOutput,
    #[error(
        "The wrapper of setup-terraform or setup-opentofu added lines to the output of `show -json`. \
         Upgrade the action, or set `terraform_wrapper: false` (or `tofu_wrapper: false`)."
    )]
    ActionWrapper,
    #[error(
        "This has Terragrunt's log lines in it. Run `terragrunt show -json FILE` with TG_TF_FORWARD_STDOUT=true, \
         and keep standard error apart."
    )]
    TerragruntLog,
    #[error(
        "This holds several plans, as Terragrunt prints for many units. Send one for each stack: \
         `terragrunt run --all plan --json-out-dir DIR` writes a file for each unit."
    )]
    Several,
    #[error("The JSON stops before its end, so the file was cut short. {RENDER}")]
    Truncated,
    #[error("The JSON is not as a plan has it, at line {line}, column {column}. {RENDER}")]
    Malformed { line: usize, column: usize },
    #[error("This is JSON, but not a plan: it lacks `format_version` or `planned_values`. {RENDER}")]
    NotAPlan,
    #[error("This plan has a `format_version` other than 0.x or 1.x. Upgrade planparity.")]
    Version,
    #[error("This is not a plan as Terraform writes it: {0}. {RENDER}")]
    Inconsistent(&'static str),
    #[error(
        "This plan's `{0}` leaves out changes that the rest of the plan shows, so something has edited the file. \
         Send the whole output of `terraform show -json FILE` (or `tofu`), without filtering it."
    )]
    DroppedChanges(&'static str),
    #[error("The `source` that came with this plan is not this plan's. Use a client of the service's version.")]
    OtherSource,
    #[error("The plan can't be read: {0}. Simplify that value, or split the stack.")]
    Value(ParseError),
}

impl From<ParseError> for ReadError {
    fn from(error: ParseError) -> Self {
        Self::Value(error)
    }
}

/// Says what `text` is, given that it did not read as a plan.
pub fn diagnose(text: &str, failure: Option<serde_json::Error>) -> ReadError {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<BTreeMap<String, IgnoredAny>>();
    let first = objects.next().and_then(Result::ok);
    let has = |key: &str| first.as_ref().is_some_and(|keys| keys.contains_key(key));
    let rest = text[objects.byte_offset()..].trim_start();
    let any_line = |test: fn(&str) -> bool| rest.lines().any(test);
    let is_json = text.trim_start().starts_with('{');
    match failure {
        _ if text.trim().is_empty() => ReadError::Empty,
        _ if text.contains('\0') => ReadError::Encoding,
        _ if has("@level") || has("@message") => ReadError::LogStream,
        _ if has("msg") && has("level") => ReadError::TerragruntLog,
        _ if has("encrypted_data") => ReadError::Encrypted,
        _ if has("remote_plan_format") => ReadError::RemotePointer,
        _ if has("plan_format_version") => ReadError::Redacted,
        _ if has("lineage") || has("serial") => ReadError::RawState,
        _ if any_line(is_wrapper_line) => ReadError::ActionWrapper,
        _ if any_line(is_terragrunt_line) => ReadError::TerragruntLog,
        _ if has("planned_values") && rest.starts_with('{') => ReadError::Several,
        _ if has("planned_values") && !rest.is_empty() => ReadError::MixedOutput,
        _ if !is_json && text.contains("\"format_version\"") => ReadError::MixedOutput,
        _ if has("format_version") && (has("values") || first.as_ref().is_some_and(|keys| keys.len() == 1)) => {
            ReadError::ShownState
        }
        Some(error) if is_json && error.is_eof() => ReadError::Truncated,
        Some(error) if is_json => ReadError::Malformed { line: error.line(), column: error.column() },
        Some(error) if error.is_syntax() || error.is_eof() => ReadError::Text,
        _ => ReadError::NotAPlan,
    }
}

fn is_wrapper_line(line: &str) -> bool {
    ["[command]", "::debug::", "::set-output"].iter().any(|prefix| line.starts_with(prefix))
}

/// `14:30:56.137 STDOUT terraform: ...`, perhaps in colour.
fn is_terragrunt_line(line: &str) -> bool {
    let start = line[..line.floor_char_boundary(48)].split('{').next().unwrap_or_default();
    !start.contains('"')
        && start.contains(':')
        && ["STDOUT", "STDERR", "INFO ", "level="].iter().any(|it| start.contains(it))
}
