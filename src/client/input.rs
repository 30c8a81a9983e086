//! Turns what the user names into plans to send.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use bytes::Bytes;

use super::tool::Tool;
use crate::plan::unpack::is_packed;

/// The plan of one stack.
pub struct Unit {
    pub stack: String,
    pub compressed: Bytes,
    /// What rendered it, if it was a saved plan.
    pub tool: Option<Tool>,
}

/// `-` is standard input.
pub fn read_file(file: &Path) -> anyhow::Result<Vec<u8>> {
    let mut piped = Vec::new();
    let read = if file == Path::new("-") {
        std::io::stdin().read_to_end(&mut piped).map(|_| piped)
    } else {
        std::fs::read(file)
    };
    let in_cache = r#" (Terragrunt saves a plan in its cache folder, unless you plan with -out="$PWD/tfplan")"#;
    read.with_context(|| {
        format!("can't read {}{}", file.display(), if Path::new("terragrunt.hcl").exists() { in_cache } else { "" })
    })
}

pub fn units(input: &Path, stack: Option<&str>, tool: Option<Tool>) -> anyhow::Result<Vec<Unit>> {
    if !input.is_dir() {
        return Ok(vec![unit(input, stack.unwrap_or("default").to_owned(), tool)?]);
    }
    // Terragrunt writes DIR/UNIT/tfplan.json.
    let mut units = Vec::new();
    for entry in walkdir::WalkDir::new(input).sort_by_file_name() {
        let file = entry?.into_path();
        if file.ends_with("tfplan.json") {
            let folder = file.strip_prefix(input)?.parent().unwrap_or(Path::new("")).to_string_lossy();
            let parts: Vec<_> = stack.into_iter().chain([&*folder]).filter(|part| !part.is_empty()).collect();
            units.push(unit(&file, if parts.is_empty() { "default".to_owned() } else { parts.join("/") }, tool)?);
        }
    }
    let folder = input.display();
    ensure!(
        !units.is_empty(),
        "There is no tfplan.json in {folder}. Run `terragrunt run --all --out-dir SAVED --json-out-dir {folder} -- plan`."
    );
    Ok(units)
}

fn unit(file: &Path, stack: String, chosen: Option<Tool>) -> anyhow::Result<Unit> {
    let (mut bytes, mut tool) = (read_file(file)?, None);
    if is_saved_plan(&bytes) && file != Path::new("-") {
        let (renderer, json) = Tool::render(chosen, file)?;
        (tool, bytes) = (Some(renderer), json);
    }
    let compressed = if is_packed(&bytes) { bytes } else { zstd::bulk::compress(&bytes, 1)? };
    Ok(Unit { stack, compressed: compressed.into(), tool })
}

/// A zip file, an encrypted OpenTofu plan, or a pointer to a run in HCP Terraform.
fn is_saved_plan(bytes: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(bytes, key.as_bytes()).is_some();
    bytes.starts_with(b"PK\x03\x04")
        || !has("\"planned_values\"") && (has("\"encrypted_data\"") || has("\"remote_plan_format\""))
}
