//! Takes what is needed out of the zip file, within limits.

use std::collections::BTreeMap;
use std::io::{BufReader, Cursor, Read};

use serde::Deserialize;
use zip::ZipArchive;

use super::{Refusal, SourceFile};
use crate::value::Text;

pub const MAX_MEMBERS: usize = 100_000;
/// For all source files together. A large root module has 600 kB.
pub const MAX_SOURCE_BYTES: usize = 64 << 20;
/// The state's lineage stands before its resources.
const STATE_HEAD_BYTES: u64 = 4096;

pub struct Archive {
    /// The member `tfplan`.
    pub header: Vec<u8>,
    pub lineage: String,
    pub lock_file: Vec<u8>,
    /// The member `tfconfig/modules.json`.
    pub manifest: Vec<u8>,
    /// By module key, sorted by name.
    pub files: BTreeMap<Text, Vec<SourceFile>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ManifestEntry {
    /// The names of the calls that lead to the module, joined by dots.
    pub key: Text,
    pub dir: Text,
}

impl Archive {
    pub fn code_bytes(&self) -> usize {
        self.files.values().flatten().map(|file| file.content.len()).sum()
    }
}

pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// `header_limit` bounds the member `tfplan`, which grows with the plan.
pub fn open(bytes: &[u8], header_limit: usize) -> Result<Archive, Refusal> {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|_| Refusal::Damaged)?;
    if zip.len() > MAX_MEMBERS {
        return Err(Refusal::TooManyMembers);
    }
    if zip.has_duplicate_names() {
        return Err(Refusal::RepeatedMember);
    }
    let mut header = None;
    let mut archive = Archive {
        header: Vec::new(),
        lineage: String::new(),
        lock_file: Vec::new(),
        manifest: Vec::new(),
        files: BTreeMap::new(),
    };
    let mut source_left = MAX_SOURCE_BYTES;
    let names: Result<Vec<_>, _> = zip.file_names().map(|name| name.map(String::from)).collect();
    for (index, name) in names.map_err(|_| Refusal::Damaged)?.iter().enumerate() {
        let mut member = zip.by_index(index).map_err(|_| Refusal::Damaged)?;
        let size = member.size();
        let mut source = || {
            let content = read(&mut member, size, source_left, Refusal::TooMuchSource)?;
            source_left -= content.len();
            Ok::<_, Refusal>(content)
        };
        match name.as_str() {
            "tfplan" => header = Some(read(&mut member, size, header_limit, Refusal::LargerThanJson)?),
            "tfstate" => archive.lineage = lineage(member)?,
            ".terraform.lock.hcl" => archive.lock_file = source()?,
            "tfconfig/modules.json" => archive.manifest = source()?,
            _ => {
                let Some((key, file)) = name.strip_prefix("tfconfig/m-").and_then(|it| it.split_once('/')) else {
                    continue;
                };
                let file = SourceFile { name: file.into(), content: source()? };
                archive.files.entry(key.into()).or_default().push(file);
            }
        }
    }
    archive.files.values_mut().for_each(|files| files.sort_by(|a, b| a.name.cmp(&b.name)));
    Ok(Archive { header: header.ok_or(Refusal::NotAPlan)?, ..archive })
}

fn read(member: &mut impl Read, declared_size: u64, limit: usize, too_large: Refusal) -> Result<Vec<u8>, Refusal> {
    if declared_size > limit as u64 {
        return Err(too_large);
    }
    let mut content = Vec::new();
    member.take(declared_size + 1).read_to_end(&mut content).map_err(|_| Refusal::Damaged)?;
    if content.len() as u64 == declared_size { Ok(content) } else { Err(Refusal::Damaged) }
}

/// Reads no further than the lineage: the rest of the state is large, and secret.
fn lineage(state: impl Read) -> Result<String, Refusal> {
    let mut head = Vec::new();
    BufReader::new(state).take(STATE_HEAD_BYTES).read_to_end(&mut head).map_err(|_| Refusal::Damaged)?;
    let head = String::from_utf8_lossy(&head);
    let value = head.split_once("\"lineage\":").map_or("", |(_, rest)| rest);
    Ok(String::deserialize(&mut serde_json::Deserializer::from_str(value)).unwrap_or_default())
}
