//! Reads what a saved plan holds beyond its JSON: which state it is for, and the code behind each value that the JSON
//! can't show. Pure: files of the checkout come through [`Checkout`].
//!
//! The result holds digests and names, but no code and no value. So the client can run this where the plan was made, and
//! send only the result.

mod archive;
mod backend;
mod follow;
mod header;
mod module;
mod syntax;

use std::collections::BTreeSet;

pub use archive::is_zip;
use archive::{Archive, MAX_MEMBERS, MAX_SOURCE_BYTES};
use bytes::Bytes;
use header::Header;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::plan::{self, Outline, ProviderVersion, ReadError, Reading, Saved, provider_source};
use crate::value::{Digest, DigestKey, Text};

/// A file that can't be the saved plan of this JSON.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("This is not a saved plan. Give the file that `plan -out=FILE` wrote.")]
    NotAPlan,
    #[error("The saved plan is damaged or cut short. Copy it as a binary file, or plan again.")]
    Damaged,
    #[error("The saved plan has two members of one name, so something has edited it. Plan again.")]
    RepeatedMember,
    #[error("The saved plan has more than {MAX_MEMBERS} files. Split the stack, or send the JSON alone.")]
    TooManyMembers,
    #[error(
        "The saved plan has more than {} MiB of code. Split the stack, or send the JSON alone.",
        MAX_SOURCE_BYTES >> 20
    )]
    TooMuchSource,
    #[error("The saved plan is far larger than its JSON. Render the JSON from it, with `show -json FILE`.")]
    LargerThanJson,
    #[error("The JSON and the saved plan were made at different times. Render the JSON with `show -json FILE`.")]
    AnotherPlan,
}

/// Why a saved plan's code can't be used. The plan is then compared as JSON alone.
#[derive(Clone, Debug, thiserror::Error)]
enum Unreadable {
    #[error("its saved plan is encrypted")]
    Encrypted,
    #[error("its saved plan only points to a run in HCP Terraform")]
    Remote,
    #[error("its saved plan is in a format that this version doesn't know")]
    Format,
    #[error("{file} can't be parsed at line {line}")]
    Syntax { file: Text, line: u32 },
    #[error("{file} has something at line {line} that this version can't follow")]
    Expression { file: Text, line: u32 },
    #[error("its code has no {0}")]
    Undeclared(Text),
    #[error("its code is too large or too deeply nested to follow")]
    TooComplex,
}

pub struct SourceFile {
    pub name: Text,
    pub content: Vec<u8>,
}

impl SourceFile {
    /// Relative to the root module.
    fn path_in(&self, folder: &str) -> Text {
        if folder == "." { self.name.clone() } else { format!("{folder}/{}", self.name).into() }
    }
}

/// The files around the root module.
pub trait Checkout {
    /// `path` is absolute, or relative to the root module.
    fn file(&self, path: &str) -> Found;

    /// An absolute path inside the stack's own folder, from that folder.
    fn relative(&self, path: &str) -> Option<String>;
}

#[derive(Clone, Copy)]
pub enum Found {
    File {
        /// Under [`crate::value::DigestKey::public`].
        content: Digest,
        /// It has a call such as `file(…)`, which counts if it is a template.
        may_read_files: bool,
    },
    Folder,
    Nothing,
    /// A file that may not be read, or a path that is outside the checkout.
    Unknown,
}

/// A saved plan that was opened.
pub struct SavedPlan(Result<Opened, Unreadable>);

struct Opened {
    archive: Archive,
    header: Header,
}

pub struct Followed {
    pub saved: Saved,
    /// The code, and the files that it names, as paths from the root module. `None` if it may read others.
    pub reads: Option<BTreeSet<Text>>,
}

impl SavedPlan {
    /// `json_bytes` is the size of its JSON, or the most that it may have.
    pub fn open(bytes: &[u8], json_bytes: usize) -> Result<Self, Refusal> {
        if !is_zip(bytes) {
            return opaque(bytes).map(|why| Self(Err(why))).ok_or(Refusal::NotAPlan);
        }
        let mut archive = archive::open(bytes, (16 << 20) + 4 * json_bytes)?;
        let header = header::decode(&std::mem::take(&mut archive.header));
        Ok(Self(header.map(|header| Opened { archive, header })))
    }

    /// By them, the folder that it was planned in can be recognised.
    pub fn root_files(&self) -> &[SourceFile] {
        self.0.as_ref().ok().and_then(|opened| opened.archive.files.get("")).map_or(&[], Vec::as_slice)
    }

    /// Reads the plan's JSON together with this, under the key that it will be compared with.
    pub fn read(&self, json: Bytes, checkout: Option<&dyn Checkout>, key: &DigestKey) -> Result<Reading, Error> {
        let saved = self.follow(&plan::outline(json.clone())?, checkout)?.saved;
        Ok(plan::read_with(json, Some(saved), key)?)
    }

    /// The size of its source files.
    pub fn code_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |opened| opened.archive.code_bytes())
    }

    pub fn follow(&self, plan: &Outline, checkout: Option<&dyn Checkout>) -> Result<Followed, Refusal> {
        let Opened { archive, header } = match &self.0 {
            Ok(opened) => opened,
            Err(why) => return Ok(Followed { saved: Saved::unreadable(&why.to_string()), reads: None }),
        };
        // Versions before 1.5 write no time.
        let times = [&*header.timestamp, &plan.timestamp].map(|text| OffsetDateTime::parse(text, &Rfc3339).ok());
        if matches!(times, [Some(saved), Some(json)] if saved != json) {
            return Err(Refusal::AnotherPlan);
        }
        let workspace = header.backend.as_ref().map(|backend| backend.workspace.as_str());
        let (code, reads, encryption) =
            match syntax::with_parser_stack(|| follow::run(archive, workspace, plan, checkout)) {
                Ok(found) => (Ok(found.code), found.reads, found.encryption),
                Err(why) => (Err(why.to_string().into()), None, String::new()),
            };
        let state_name = |backend| backend::state_name(backend, &archive.lineage, encryption, checkout);
        let saved = Saved {
            state: header.backend.as_ref().and_then(state_name),
            provider_versions: provider_versions(&archive.lock_file),
            folders: None,
            code,
        };
        Ok(Followed { saved, reads })
    }
}

/// Whether `plan -out` may have written these bytes.
pub fn is_saved_plan(bytes: &[u8]) -> bool {
    is_zip(bytes) || opaque(bytes).is_some()
}

/// Recognises the saved plans that are JSON, and show nothing.
fn opaque(bytes: &[u8]) -> Option<Unreadable> {
    let has = |key: &str| memchr::memmem::find(bytes, key.as_bytes()).is_some();
    match () {
        () if !bytes.starts_with(b"{") || has("\"planned_values\"") => None,
        () if has("\"encrypted_data\"") => Some(Unreadable::Encrypted),
        () if has("\"remote_plan_format\"") => Some(Unreadable::Remote),
        () => None,
    }
}

fn provider_versions(lock_file: &[u8]) -> Vec<ProviderVersion> {
    let body = syntax::parse(&".terraform.lock.hcl".into(), lock_file).unwrap_or_default();
    let version = |block: &syntax::Item| {
        let source = provider_source(block.label()?).into();
        Some(ProviderVersion { source, version: block.body()?.word("version")?.clone() })
    };
    body.blocks("provider").filter_map(version).collect()
}

/// Whether a template may have a call such as `file(…)` or `templatefile(…)`.
pub fn may_read_files(template: &[u8]) -> bool {
    const MAX_NAME: usize = 32;
    let mut names =
        memchr::memmem::find_iter(template, b"file").chain(memchr::memmem::find_iter(template, b"templatestring"));
    names.any(|at| {
        let rest = &template[at..];
        let name = rest.iter().take(MAX_NAME).take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let next = rest[name..].trim_ascii_start();
        ["(", "/*", "//", "#"].iter().any(|start| next.starts_with(start.as_bytes()))
    })
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Json(#[from] ReadError),
    #[error(transparent)]
    Saved(#[from] Refusal),
}
