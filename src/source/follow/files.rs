//! The files that expressions read, and those that commands name.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::Follower;
use super::graph::{Id, Node};
use super::references::WORKING_FOLDER;
use crate::source::{Checkout, Found};
use crate::value::{DigestKey, Text};

/// Stands in a text for a part that is not plainly known.
const GAP: char = '\0';
/// Stands in a text for the working folder.
const FOLDER: &str = "\u{1}";
/// No file has a longer path.
const MAX_PATH: usize = 4096;

pub struct Files<'a> {
    checkout: Option<&'a dyn Checkout>,
    found: HashMap<Text, Found>,
    has_unnamed: bool,
}

pub fn reads_a_file(function: &str) -> bool {
    let function = function.trim_end_matches("...");
    function == "templatefile" || function.starts_with("file")
}

impl<'a> Files<'a> {
    pub fn new(checkout: Option<&'a dyn Checkout>) -> Self {
        Self { checkout, found: HashMap::default(), has_unnamed: false }
    }

    pub fn has_checkout(&self) -> bool {
        self.checkout.is_some()
    }

    pub fn find(&mut self, path: &str) -> Found {
        let Some(checkout) = self.checkout.filter(|_| path.len() <= MAX_PATH) else {
            return Found::Unknown;
        };
        *self.found.entry(path.into()).or_insert_with(|| checkout.file(path))
    }

    /// The files and folders that were found. `None` if the code may read others.
    pub fn named(&self) -> Option<BTreeSet<Text>> {
        let files = self.found.iter().filter(|(_, found)| matches!(found, Found::File { .. } | Found::Folder));
        (!self.has_unnamed).then(|| files.map(|(path, _)| path.clone()).collect())
    }
}

impl Follower<'_> {
    /// A call of `file`, `templatefile` or the like. A file stands for its content, whatever its path.
    pub(super) fn read_file(&mut self, function: &Text, path: Id, other_arguments: &[Id]) -> Id {
        let name = self.rough_text(path).and_then(|text| as_path(&text));
        let Some(name) = name.filter(|_| function != "fileset" && !function.ends_with("...")) else {
            let file = self.unnamed_file(path);
            return self.graph.operation(function.clone(), &[&[file], other_arguments].concat());
        };
        let found = self.files.find(&name);
        let content = match (found, function.as_str()) {
            (Found::File { .. }, "fileexists") => Some(DigestKey::public().bytes(b"true")),
            (Found::Nothing, "fileexists") => Some(DigestKey::public().bytes(b"false")),
            (Found::File { content, .. }, _) => Some(content),
            (Found::Nothing | Found::Folder | Found::Unknown, _) => None,
        };
        let mut parts = vec![self.graph.add(Node::File { name: tidy(&name), content, parts: [path].into() })];
        parts.extend(other_arguments);
        if function == "templatefile" {
            // What the template itself reads can't be named. With no checkout, the template is unknown anyway.
            let reads_more = matches!(found, Found::File { may_read_files: true, .. });
            let more = reads_more.then(|| self.unnamed_file(super::graph::MISSING));
            parts.push(self.graph.add(Node::NamedFiles(more.into_iter().collect())));
        }
        self.graph.operation(function.clone(), &parts)
    }

    /// The template may read files of its own.
    pub(super) fn template_string(&mut self, arguments: &[Id]) -> Id {
        let more = self.unnamed_file(super::graph::MISSING);
        self.graph.operation("templatestring", &[arguments, &[more]].concat())
    }

    /// Notes the files and folders that a value may name, so that changes to them count as this stack's.
    pub(super) fn note_paths_in(&mut self, value: Id) {
        self.texts_in(value).iter().filter_map(|text| as_path(text)).for_each(|path| _ = self.files.find(&path));
    }

    /// The path goes through a function, or is unknown. Each file that a text in it names may be the one, so all count.
    fn unnamed_file(&mut self, path: Id) -> Id {
        self.files.has_unnamed = true;
        let candidates = self.texts_in(path);
        let candidates = self.named_files(candidates.iter().filter_map(|text| as_path(text)).collect());
        self.graph.add(Node::File { name: Text::default(), content: None, parts: [path, candidates].into() })
    }

    /// Those of the paths that are files, by path and content.
    pub(super) fn named_files(&mut self, paths: BTreeSet<String>) -> Id {
        let mut parts = Vec::new();
        for path in paths {
            if let Found::File { content, .. } = self.files.find(&path) {
                let name = tidy(&path);
                let path = self.graph.string(name.clone());
                parts.extend([self.graph.add(Node::File { name, content: Some(content), parts: [].into() }), path]);
            }
        }
        self.graph.add(Node::NamedFiles(parts.into()))
    }

    /// `abspath(path)`, in terms of the working folder.
    pub(super) fn absolute_path(&mut self, path: Id) -> Option<Id> {
        let relative = self.graph.plain(path)?.as_str().filter(|text| !text.starts_with('/')).map(tidy)?;
        let folder = self.graph.operation(WORKING_FOLDER, &[]);
        if relative == "." {
            return Some(folder);
        }
        let rest = self.graph.string(format!("/{relative}"));
        Some(self.template(&[folder, rest]))
    }

    /// A string as far as it is known.
    pub(super) fn rough_text(&self, id: Id) -> Option<String> {
        let part = |id: Id| match self.graph.node(id) {
            Node::Operation { name, .. } if name == WORKING_FOLDER => Some(Text::from(FOLDER)),
            _ => self.graph.plain_text(id),
        };
        match self.graph.node(id) {
            Node::Template(parts) => {
                Some(parts.iter().map(|id| part(*id).map_or(GAP.to_string(), String::from)).collect())
            }
            _ => part(id).map(String::from),
        }
    }

    /// Every string that goes into a value.
    pub(super) fn texts_in(&mut self, value: Id) -> BTreeSet<String> {
        let mut texts = BTreeSet::new();
        let mut seen = HashSet::default();
        let mut unvisited = vec![value];
        while let Some(id) = unvisited.pop().filter(|_| self.files.has_checkout() && self.spend(1)) {
            if !seen.insert(id) {
                continue;
            }
            texts.extend(self.rough_text(id));
            match self.graph.node(id) {
                Node::Joined { .. } | Node::File { .. } | Node::NamedFiles(_) => {}
                Node::Template(parts) => unvisited.extend(parts.iter().filter(|it| self.graph.plain(**it).is_none())),
                node => unvisited.extend(node.parts()),
            }
        }
        texts
    }
}

/// `None` if a part of it is not known. The working folder is known only at the start.
pub fn as_path(text: &str) -> Option<String> {
    let below_folder = text.strip_prefix(FOLDER).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let path = below_folder.map_or_else(|| text.to_owned(), |rest| format!(".{rest}"));
    (!path.contains(GAP) && !path.contains(FOLDER)).then_some(path)
}

/// Without `./` and repeated slashes. `..` stays, since a folder may be a link.
fn tidy(path: &str) -> Text {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match (path.starts_with('/'), parts.is_empty()) {
        (true, _) => format!("/{}", parts.join("/")).into(),
        (false, true) => ".".into(),
        (false, false) => parts.join("/").into(),
    }
}
