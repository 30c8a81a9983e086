//! Which of a repository's files can change what a stack does.

use std::sync::Arc;

use serde::Deserialize;

use super::OtherStacks;
use crate::rules::Glob;

/// One entry of `files`: a file, or a folder with all that is in it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct FilePattern {
    glob: Glob,
    names_markdown: bool,
}

impl TryFrom<String> for FilePattern {
    type Error = String;

    /// A pattern that silently matched nothing would let unreviewed code through.
    fn try_from(text: String) -> Result<Self, String> {
        let path = text.trim().trim_start_matches("./").trim_matches('/');
        if path.is_empty() || path.starts_with('!') || path.contains(['?', '[', '{', '\\']) || path.contains("../") {
            return Err(format!("{text:?} is not a path from the repository's root, where only `*` is special"));
        }
        let pattern = if path == "." { "*".to_owned() } else { path.replace("**/", "*") };
        Ok(Self { names_markdown: is_markdown(path), glob: pattern.into() })
    }
}

impl FilePattern {
    fn matches(&self, file: &str) -> bool {
        let mut file_and_folders = file.match_indices('/').map(|(end, _)| &file[..end]).chain([file]);
        file_and_folders.any(|path| self.glob.matches(path))
    }
}

fn is_markdown(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.eq_ignore_ascii_case("md") || extension.eq_ignore_ascii_case("markdown")
}

#[derive(Clone, Debug)]
pub struct StackFiles {
    /// What policies name in `files`.
    named: Vec<FilePattern>,
    /// Some policy names none, and so means all files but Markdown and other stacks'.
    has_default: bool,
    has_markdown: bool,
    other_stacks: Arc<OtherStacks>,
}

impl StackFiles {
    pub(super) fn new(patterns: &[FilePattern]) -> Self {
        Self {
            named: patterns.to_vec(),
            has_default: patterns.is_empty(),
            has_markdown: false,
            other_stacks: Arc::default(),
        }
    }

    pub fn includes(&self, file: &str) -> bool {
        let counts = self.has_markdown || !is_markdown(file);
        let is_named = |pattern: &FilePattern| (counts || pattern.names_markdown) && pattern.matches(file);
        self.has_default && counts && !self.other_stacks.have(file) || self.named.iter().any(is_named)
    }

    /// With the Markdown among them, which a stack may read as a template.
    pub fn with_markdown(&self) -> Self {
        Self { has_markdown: true, ..self.clone() }
    }

    pub fn without(self, other_stacks: &Arc<OtherStacks>) -> Self {
        Self { other_stacks: other_stacks.clone(), ..self }
    }

    pub fn union(&self, other: &Self) -> Self {
        let added = other.named.iter().filter(|pattern| !self.named.contains(pattern));
        let named = self.named.iter().chain(added).cloned().collect();
        Self { named, has_default: self.has_default || other.has_default, ..self.clone() }
    }
}

impl Default for StackFiles {
    fn default() -> Self {
        Self::new(&[])
    }
}
