//! Module instances, and the names that an expression can see.

use std::rc::Rc;

use foldhash::HashMap;

use super::Follower;
use super::graph::Id;
use super::objects::{ModuleId, ROOT_MODULE};
use crate::source::archive::{Archive, ManifestEntry};
use crate::source::module::Module;
use crate::source::{SourceFile, Unreadable};
use crate::value::{Step, Text};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScopeId(usize);

/// These bound the memory that parsing takes. Tokens are estimated from punctuation.
const MOST_TOKENS_IN_A_FILE: usize = 500_000;
const MOST_TOKENS: usize = 2_000_000;

pub const ROOT: ScopeId = ScopeId(0);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    pub caller: ScopeId,
    /// `module.NAME`.
    pub address: Text,
}

/// Which instance of a block with `count` or `for_each`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Which {
    Only,
    Key(Step),
    /// The key is not plainly known, so this stands for all instances.
    Any,
}

pub struct Scope {
    pub module: Rc<Module>,
    /// The module's key in the saved plan.
    key: Text,
    pub called_by: Option<(Call, Which)>,
    /// Its objects in the plan. There are several entries only if it stands for several instances.
    pub objects: Vec<ModuleId>,
    pub is_several: bool,
}

pub struct Scopes<'a> {
    archive: &'a Archive,
    folders: HashMap<Text, Text>,
    /// By folder: a module that is called twice is parsed once.
    modules: HashMap<Text, Rc<Module>>,
    tokens: usize,
    scopes: Vec<Scope>,
    by_call: HashMap<(Call, Which), ScopeId>,
    /// Locals, variables, outputs and the like. `None` while one is being followed.
    pub named: HashMap<(ScopeId, Text), Option<Id>>,
}

/// What names mean inside one expression.
#[derive(Clone)]
pub struct Environment {
    pub scope: ScopeId,
    bindings: Option<Rc<Binding>>,
    /// How many `for`s over collections of unknown shape are open.
    pub open_loops: u32,
}

struct Binding {
    name: Text,
    value: Id,
    outer: Option<Rc<Binding>>,
}

impl From<Option<Step>> for Which {
    fn from(key: Option<Step>) -> Self {
        match key {
            None => Self::Only,
            // That is how a deferred change names instances that are not known yet.
            Some(Step::Key(key)) if key == "*" => Self::Any,
            Some(key) => Self::Key(key),
        }
    }
}

impl Environment {
    pub fn of(scope: ScopeId) -> Self {
        Self { scope, bindings: None, open_loops: 0 }
    }

    pub fn with(&self, name: impl Into<Text>, value: Id) -> Self {
        let binding = Binding { name: name.into(), value, outer: self.bindings.clone() };
        Self { bindings: Some(Rc::new(binding)), ..*self }
    }

    pub fn get(&self, name: &str) -> Option<Id> {
        let mut bindings = std::iter::successors(self.bindings.as_deref(), |binding| binding.outer.as_deref());
        bindings.find(|binding| binding.name == name).map(|binding| binding.value)
    }
}

impl<'a> Scopes<'a> {
    pub fn new(archive: &'a Archive) -> Result<Self, Unreadable> {
        let manifest: Vec<ManifestEntry> = serde_json::from_slice(&archive.manifest).map_err(|_| Unreadable::Format)?;
        let mut scopes = Self {
            archive,
            folders: manifest.into_iter().map(|entry| (entry.key, entry.dir)).collect(),
            modules: HashMap::default(),
            tokens: 0,
            scopes: Vec::new(),
            by_call: HashMap::default(),
            named: HashMap::default(),
        };
        let module = scopes.module("")?;
        let root =
            Scope { module, key: Text::default(), called_by: None, objects: vec![ROOT_MODULE], is_several: false };
        scopes.scopes.push(root);
        Ok(scopes)
    }

    fn module(&mut self, key: &str) -> Result<Rc<Module>, Unreadable> {
        let folder = self.folders.get(key).ok_or(Unreadable::Format)?;
        if let Some(module) = self.modules.get(folder) {
            return Ok(module.clone());
        }
        let files = self.archive.files.get(key).map_or(&[][..], Vec::as_slice);
        for file in files {
            let tokens = file.content.iter().filter(|byte| b",.=${[(+-*/%?<>!&|".contains(byte)).count();
            self.tokens += tokens;
            if tokens > MOST_TOKENS_IN_A_FILE || self.tokens > MOST_TOKENS {
                return Err(Unreadable::TooComplex);
            }
        }
        let module = Rc::new(Module::parse(folder, files)?);
        self.modules.insert(folder.clone(), module.clone());
        Ok(module)
    }

    pub fn get(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.0]
    }

    pub fn module_of(&self, id: ScopeId) -> Rc<Module> {
        self.get(id).module.clone()
    }

    /// The keys of the modules whose code has one of these words, sorted. In JSON a word may be escaped.
    pub fn modules_that_may_have(&self, words: &[&str]) -> Vec<Text> {
        let may_have = |file: &SourceFile| {
            file.name.ends_with(".json")
                || words.iter().any(|word| memchr::memmem::find(&file.content, word.as_bytes()).is_some())
        };
        self.archive.files.iter().filter(|(_, files)| files.iter().any(may_have)).map(|(key, _)| key.clone()).collect()
    }

    /// The files of every module, also of those that nothing was followed into.
    pub fn source_files(&self) -> impl Iterator<Item = Text> {
        let files = |key| self.archive.files.get(key).into_iter().flatten();
        self.folders.iter().flat_map(move |(key, folder)| files(key).map(|file| file.path_in(folder)))
    }
}

impl Follower<'_> {
    /// `None` if the code has no such call.
    pub(super) fn called_scope(&mut self, call: &Call, which: Which) -> Option<ScopeId> {
        let called_by = (call.clone(), which);
        if let Some(known) = self.scopes.by_call.get(&called_by) {
            return Some(*known);
        }
        let caller = self.scopes.get(call.caller);
        caller.module.block(&call.address)?;
        let name = &call.address["module.".len()..];
        let key: Text = if caller.key.is_empty() { name.into() } else { format!("{}.{name}", caller.key).into() };
        let instances = caller.objects.iter().filter_map(|module| self.objects.instances_of_call(*module, name));
        let objects: Vec<_> = match &called_by.1 {
            Which::Only => instances.filter_map(|all| all.get(&None)).copied().collect(),
            Which::Key(key) => instances.filter_map(|all| all.get(&Some(key.clone()))).copied().collect(),
            Which::Any => instances.flat_map(|all| all.values()).copied().collect(),
        };
        let is_several = caller.is_several || called_by.1 == Which::Any;
        self.spend(1 + objects.len());
        let module = self.scopes.module(&key).map_err(|why| self.fail(why)).ok()?;
        let id = ScopeId(self.scopes.scopes.len());
        self.scopes.scopes.push(Scope { module, key, called_by: Some(called_by.clone()), objects, is_several });
        self.scopes.by_call.insert(called_by, id);
        Some(id)
    }
}
