//! What a saved plan adds to its JSON. Code appears only as its structure, and values only as digests.
//!
//! The client sends these types, and the service stores them. So a change to their fields or to the order of their
//! variants needs a new version in [`super::stored`].

use serde::{Deserialize, Serialize};

use crate::value::{Digest, DigestKey, Path, Step, Text};

/// Rises when the same code would be followed to another form. Forms of two versions are never compared.
pub const FORMS_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub state: Option<StateName>,
    pub provider_versions: Vec<ProviderVersion>,
    /// Only the client knows them.
    pub folders: Option<Folders>,
    /// `Err` says why there is none.
    pub code: Result<Code, Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateName {
    /// The backend's type, the workspace, and the settings that name the state. Sorted by name.
    pub settings: Vec<StateSetting>,
    /// Empty before the first apply.
    pub lineage: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateSetting {
    pub name: Text,
    pub digest: Digest,
    pub shown: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderVersion {
    pub source: Text,
    pub version: Text,
}

/// Where a stack lies in its repository. The repository's own root is `""`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folders {
    pub root: String,
    /// The folders of its modules and of the files that it names. `None` if it may read any.
    pub reads: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub version: u32,
    /// Whether the checkout was at hand, so that files have digests.
    pub has_files: bool,
    /// A form's parts stand before it.
    pub forms: Vec<Form>,
    /// How many forms there are without those that only a retry uses, which stand last.
    pub lasting_forms: usize,
    pub places: Vec<Place>,
    /// [`super::Effect::code`] is an index into these.
    pub effects: Vec<EffectCode>,
    pub providers: Vec<ProviderCode>,
    /// Sorted by instance.
    pub reads: Vec<Read>,
    /// Every `ephemeral` block, as an address without keys. The apply opens each, and that may call a function.
    pub ephemeral_resources: Vec<Text>,
    /// Sorted by file. They only help to say where the code changed.
    pub lines: Vec<FileLines>,
}

/// A data source that some form reads. One that was deferred at review is read again on a retry, with the code of then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub instance: Text,
    pub arguments: FormId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileLines {
    pub file: Text,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub number: u32,
    /// Too short to guess the line from.
    pub digest: [u8; 2],
}

impl Line {
    pub fn new(number: u32, whole: Digest) -> Self {
        Self { number, digest: [whole.0[0], whole.0[1]] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FormId(pub u32);

/// An expression, followed as far as it goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Form {
    pub shape: Shape,
    pub parts: Vec<FormId>,
    /// An index into [`Code::places`].
    pub place: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// A string, a number, a boolean or null. The parts, if any, are the pieces that it was joined from.
    Value(Digest),
    /// A function, an operator, a collection, or a symbol such as `path.cwd`.
    Operation(Text),
    /// A part of a resource or a data source.
    Attribute {
        instance: Text,
        path: Text,
        value: Observed,
    },
    /// The first part is its path. The name is empty if the path is not known.
    File {
        name: Text,
        content: Option<Digest>,
    },
    /// The files that some text names, each as a [`Shape::File`] and then as its path. They need a checkout.
    NamedFiles,
    EphemeralVariable(Text),
    /// Two parts: what the plan's known attributes select from an expression, and the expression.
    Settled,
}

/// A value of the plan, as one digest for each edition of the built-in rules that makes a difference to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Observed {
    Known(Vec<Digest>),
    /// At least a part is unknown. There is no digest for an object that the plan makes, since that is compared as an effect.
    Unknown(Vec<Digest>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// The name is that of a local, an argument or an output. The file's path starts at the root module.
    Code {
        name: Text,
        file: Text,
        line: u32,
    },
    RootVariable(Text),
    /// What the code implies, and doesn't say.
    Nowhere,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EffectCode {
    /// Sorted by path, then by purpose.
    pub arguments: Vec<Argument>,
    /// An index into [`Code::providers`].
    pub provider: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub path: Path,
    pub purpose: Purpose,
    pub form: FormId,
}

/// Why an argument was followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Purpose {
    /// The JSON doesn't show its value, or not all of it: it is unknown or write-only.
    Hidden,
    /// The JSON shows it, but it may have been unknown before a partial apply.
    Known,
    /// It belongs to a provisioner that runs on creation.
    Creation,
    Destruction,
    /// It is the path of a file that the provider uploads.
    LocalFile,
}

/// One instance of a provider's configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderCode {
    /// A [`super::Provider::key`], if this stands for all instances of that configuration. Otherwise empty.
    pub key: Text,
    pub settings: Vec<ProviderArgument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderArgument {
    pub path: Path,
    pub form: FormId,
    /// If it names a role, the part of it that names the role's account.
    pub account: Option<FormId>,
}

impl Saved {
    pub fn unreadable(why: &str) -> Self {
        Self { state: None, provider_versions: Vec::new(), folders: None, code: Err(why.into()) }
    }

    /// Anyone can compute the digests that `source` makes. With this key, they can't be used to guess a value.
    pub(super) fn key_digests(&mut self, key: &DigestKey) {
        let mut keyed = foldhash::HashMap::default();
        let mut rekey = |digest: &mut Digest| *digest = *keyed.entry(*digest).or_insert_with(|| key.bytes(&digest.0));
        for setting in self.state.iter_mut().flat_map(|state| &mut state.settings) {
            rekey(&mut setting.digest);
        }
        for line in self.code.iter_mut().flat_map(|code| &mut code.lines).flat_map(|file| &mut file.lines) {
            *line = Line::new(line.number, key.bytes(&line.digest));
        }
        for form in self.code.iter_mut().flat_map(|code| &mut code.forms) {
            match &mut form.shape {
                Shape::Value(digest) | Shape::File { content: Some(digest), .. } => rekey(digest),
                Shape::Attribute { value: Observed::Known(digests) | Observed::Unknown(digests), .. } => {
                    digests.iter_mut().for_each(&mut rekey);
                }
                Shape::File { content: None, .. }
                | Shape::Operation(_)
                | Shape::NamedFiles
                | Shape::Settled
                | Shape::EphemeralVariable(_) => {}
            }
        }
    }

    /// Drops what only a plan's own state can make use of, which a stored plan doesn't have.
    pub(super) fn for_storage(&self) -> Self {
        let mut saved = self.clone();
        if let Ok(code) = &mut saved.code {
            code.forms.truncate(code.lasting_forms);
            code.reads.retain(|read| (read.arguments.0 as usize) < code.lasting_forms);
            for effect in &mut code.effects {
                effect.arguments.retain(|argument| argument.purpose != Purpose::Known);
            }
        }
        saved
    }
}

impl Code {
    pub fn form(&self, id: FormId) -> &Form {
        &self.forms[id.0 as usize]
    }

    /// The forms, and all that they are made of. A part that several share is visited once.
    pub fn forms_within(&self, mut unvisited: Vec<FormId>) -> impl Iterator<Item = &Form> {
        let mut seen = foldhash::HashSet::default();
        std::iter::from_fn(move || {
            let form = self.form(unvisited.pop()?);
            unvisited.extend(form.parts.iter().filter(|part| seen.insert(**part)));
            Some(form)
        })
    }

    pub fn place(&self, id: FormId) -> &Place {
        &self.places[self.form(id).place as usize]
    }

    pub fn arguments_of_read(&self, instance: &str) -> Option<FormId> {
        self.reads.binary_search_by(|read| read.instance.as_str().cmp(instance)).ok().map(|at| self.reads[at].arguments)
    }

    /// Whether every index points at something. A client sends this, so nothing else may be assumed.
    pub(super) fn is_consistent(&self, effects: usize) -> bool {
        let is_below = |id: FormId, end: usize| (id.0 as usize) < end;
        let is_sound = |(at, form): (usize, &Form)| {
            (form.shape != Shape::Settled || form.parts.len() == 2)
                && (form.place as usize) < self.places.len()
                && form.parts.iter().all(|part| is_below(*part, at))
        };
        let has_form = |argument: &Argument| match argument.purpose {
            Purpose::Known => is_below(argument.form, self.forms.len()),
            _ => is_below(argument.form, self.lasting_forms),
        };
        let is_whole = |effect: &EffectCode| {
            effect.arguments.iter().all(has_form) && effect.provider.is_none_or(|at| at < self.providers.len())
        };
        let settings = self.providers.iter().flat_map(|provider| &provider.settings);
        self.effects.len() == effects
            && self.lasting_forms <= self.forms.len()
            && self.forms.iter().enumerate().all(is_sound)
            && self.effects.iter().all(is_whole)
            && self.reads.iter().all(|read| is_below(read.arguments, self.forms.len()))
            && settings
                .flat_map(|it| it.account.into_iter().chain([it.form]))
                .all(|id| is_below(id, self.lasting_forms))
    }
}

impl EffectCode {
    pub fn sort(&mut self) {
        self.arguments.sort_by(|a, b| (&a.path, a.purpose).cmp(&(&b.path, b.purpose)));
    }

    pub fn with_purpose(&self, purpose: Purpose) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(move |argument| argument.purpose == purpose)
    }

    pub fn argument(&self, path: &[Step], purpose: Purpose) -> Option<&Argument> {
        let found = self.arguments.binary_search_by(|it| (&it.path[..], it.purpose).cmp(&(path, purpose)));
        found.ok().map(|at| &self.arguments[at])
    }

    /// Whether the code may set `path`, in an effect whose known arguments were recorded.
    pub fn may_set(&self, path: &[Step]) -> bool {
        let first_within = |outer: &[Step]| self.arguments.partition_point(|argument| argument.path[..] < *outer);
        (0..=path.len()).any(|length| {
            let outer = &path[..length];
            let within = self.arguments[first_within(outer)..].iter().take_while(|it| it.path.starts_with(outer));
            // One that was not taken apart may set anything inside it.
            match within.take(2).collect::<Vec<_>>()[..] {
                [only] => only.path.len() == length,
                [first, _] => first.path.len() == path.len() && length == path.len(),
                _ => false,
            }
        })
    }

    /// The hidden argument that `path` lies in.
    pub fn hidden_around(&self, path: &[Step]) -> Option<&Argument> {
        (0..=path.len()).find_map(|length| self.argument(&path[..length], Purpose::Hidden))
    }
}
