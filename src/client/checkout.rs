//! The files around a root module, and where it lies in its repository.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::git;
use crate::plan::Folders;
use crate::source::{self, Found, SavedPlan};
use crate::value::{DigestKey, Text};

/// How much of a file is read at once. A longer one isn't searched for calls, and may have any.
const PART: u64 = 4 << 20;
/// `.terragrunt-cache/HASH/HASH`, and the module's own path below that.
const CACHE_DEPTH: usize = 10;

pub struct Checkout {
    /// Where the tool ran.
    folder: PathBuf,
    /// Whether this is the machine that planned, so that an absolute path means what it meant then.
    is_where_planned: bool,
}

impl Checkout {
    /// A copy of the checkout that a plan was made in.
    pub fn copied_to(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), is_where_planned: false }
    }

    /// Looks in and below `unit` for the folder that has the plan's own code. Terragrunt plans in its cache.
    pub fn find(unit: &Path, saved_plan: &Path, saved: &SavedPlan) -> Option<Self> {
        let has_the_code = |folder: &PathBuf| {
            let is_there =
                |file: &source::SourceFile| std::fs::read(folder.join(&*file.name)).is_ok_and(|it| it == file.content);
            !saved.root_files().is_empty() && saved.root_files().iter().all(is_there)
        };
        let cache = walkdir::WalkDir::new(unit.join(".terragrunt-cache")).max_depth(CACHE_DEPTH).sort_by_file_name();
        let cached = cache.into_iter().filter_entry(|it| it.file_type().is_dir() && it.file_name() != ".terraform");
        let cached = cached.flatten().map(walkdir::DirEntry::into_path).filter(|it| it.join(".terraform").is_dir());
        let mut candidates = cached
            .chain([unit.to_owned()])
            .chain(std::path::absolute(saved_plan).ok().and_then(|it| Some(it.parent()?.to_owned())));
        candidates.find(has_the_code).map(|folder| Self { folder, is_where_planned: true })
    }

    /// The root module or, if that is in Terragrunt's cache, the unit.
    pub fn unit(&self) -> Option<PathBuf> {
        let folder = self.folder.canonicalize().ok()?;
        let cache = folder.ancestors().filter(|it| it.ends_with(".terragrunt-cache")).last();
        Some(cache.and_then(Path::parent).unwrap_or(&folder).to_owned())
    }

    /// `reads` are as [`source::Followed`] has them. `None` outside a git repository.
    pub fn folders(&self, reads: Option<&BTreeSet<Text>>) -> Option<Folders> {
        let folder = self.folder.canonicalize().ok()?;
        let root = &self.unit()?;
        let repository = git::top_folder(root)?.canonicalize().ok()?;
        let in_repository = |path: &Path| path.strip_prefix(&repository).ok()?.to_str().map(String::from);
        // A link counts both where it is and where it points.
        let folders_of = |file: &Text| {
            let path = folder.join(&**file);
            let holder = |path: &Path| if path.is_dir() { path } else { path.parent()? }.canonicalize().ok();
            [holder(&path), path.canonicalize().ok().and_then(|target| holder(&target))].into_iter().flatten()
        };
        let reads = reads.map(|files| {
            let outside_cache = files.iter().flat_map(folders_of).filter(|it| *root == folder || !it.starts_with(root));
            Vec::from_iter(outside_cache.filter_map(|it| in_repository(&it)).collect::<BTreeSet<_>>())
        });
        Some(Folders { root: in_repository(root)?, reads })
    }
}

impl source::Checkout for Checkout {
    fn file(&self, path: &str) -> Found {
        if path.starts_with('~') || path.starts_with('/') && !self.is_where_planned && self.relative(path).is_none() {
            return Found::Unknown;
        }
        let path = self.folder.join(path);
        match path.metadata() {
            // Not a pipe or a device, which might never end.
            Ok(metadata) if metadata.is_file() => digest(&path).unwrap_or(Found::Unknown),
            Ok(metadata) if metadata.is_dir() => Found::Folder,
            Err(error) if error.kind() == ErrorKind::NotFound => Found::Nothing,
            Ok(_) | Err(_) => Found::Unknown,
        }
    }

    fn relative(&self, path: &str) -> Option<String> {
        Path::new(path).strip_prefix(self.unit()?).ok()?.to_str().map(String::from)
    }
}

fn digest(path: &Path) -> std::io::Result<Found> {
    let mut file = std::fs::File::open(path)?;
    let mut hash = Sha256::new();
    let mut may_read_files = false;
    let mut part = Vec::new();
    while (&mut file).take(PART).read_to_end(&mut part)? > 0 {
        may_read_files = may_read_files || part.len() as u64 == PART || source::may_read_files(&part);
        hash.update(&part);
        part.clear();
    }
    Ok(Found::File { content: DigestKey::public().bytes(&hash.finalize()), may_read_files })
}
