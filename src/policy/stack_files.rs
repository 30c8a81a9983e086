//! Which of a repository's files can change what a stack does.

use serde::Deserialize;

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
        (self.names_markdown || !is_markdown(file)) && file_and_folders.any(|path| self.glob.matches(path))
    }
}

fn is_markdown(path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.eq_ignore_ascii_case("md") || extension.eq_ignore_ascii_case("markdown")
}

#[derive(Clone, Debug)]
pub struct StackFiles(Vec<FilePattern>);

impl StackFiles {
    /// With no patterns, all files but Markdown.
    pub(super) fn new(patterns: &[FilePattern]) -> Self {
        match patterns {
            [] => Self(vec![FilePattern { glob: "*".to_owned().into(), names_markdown: false }]),
            _ => Self(patterns.to_vec()),
        }
    }

    pub fn includes(&self, file: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(file))
    }

    /// With the Markdown among them, which a stack may read as a template.
    pub fn with_markdown(&self) -> Self {
        Self(self.0.iter().map(|pattern| FilePattern { names_markdown: true, ..pattern.clone() }).collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        let added = other.0.iter().filter(|pattern| !self.0.contains(pattern));
        Self(self.0.iter().chain(added).cloned().collect())
    }
}

impl Default for StackFiles {
    fn default() -> Self {
        Self::new(&[])
    }
}
