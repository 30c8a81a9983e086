//! Finds the expressions that set one path of a resource.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use super::{Setting, Source, is_token};
use crate::value::{Path, Step, Text, Value, lookup};

/// How the configuration sets one path.
#[derive(Default)]
pub struct Origin<'a> {
    /// Blocks may form a set, whose order the plan doesn't keep, so each block of a kind adds its own.
    runs: Vec<&'a [Source]>,
    /// The path lies inside the value of an expression.
    pub inside: bool,
    /// The path lies in a block that the JSON doesn't account for, as with `dynamic`.
    pub dynamic: bool,
    placement: Placement,
}

/// Which of the blocks hold the sources, as hashes. The values in a block tell it from its siblings.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Placement {
    /// The values in all blocks of the kind.
    siblings: u64,
    /// The values in those that set the path.
    holders: u64,
    /// The order of expressions and nested blocks, where siblings have both under one name.
    forms: u64,
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// Equal for two paths of a plan only if they have the same origin, as all blocks of a kind do.
#[derive(PartialEq, Eq, Hash)]
pub struct OriginId(Vec<*const Source>, bool, bool, Placement);

impl<'a> Origin<'a> {
    pub fn is_configured(&self) -> bool {
        self.dynamic || !self.runs.is_empty()
    }

    pub fn sources(&self) -> impl Iterator<Item = &'a Source> {
        self.runs.iter().copied().flatten()
    }

    /// A `dynamic` block hides its expressions, as a local does.
    pub fn reads_local(&self) -> bool {
        self.dynamic || self.sources().any(Source::reads_local)
    }

    pub fn source_count(&self) -> usize {
        self.runs.iter().map(|run| run.len()).sum()
    }

    pub fn id(&self) -> OriginId {
        OriginId(self.runs.iter().map(|run| run.as_ptr()).collect(), self.inside, self.dynamic, self.placement)
    }

    /// Whether as many sources belong to other blocks there. Comparing them in order wouldn't show it.
    pub fn moved_in(&self, other: &Self) -> bool {
        let (here, there) = (self.placement, other.placement);
        let same_siblings = here.siblings == there.siblings && here.siblings != 0;
        !self.runs.is_empty() && (here.forms != there.forms || same_siblings && here.holders != there.holders)
    }

    fn add(&mut self, sources: &'a [Source], inside: bool) {
        if !sources.is_empty() {
            self.runs.push(sources);
            self.inside |= inside;
        }
    }

    /// Notes that a block doesn't set the attribute that `rest` continues from.
    fn lacks_attribute(&mut self, rest: &[Step]) {
        self.dynamic |= matches!(rest, [Step::Index(_), Step::Key(_), ..]);
    }
}

/// The attribute that a path starts with, unless its name is a secret, and the rest of the path.
fn attribute(path: &[Step]) -> Option<(&Text, &[Step])> {
    match path {
        [Step::Key(key), rest @ ..] if !is_token(key) => Some((key, rest)),
        _ => None,
    }
}

fn child<'v>(value: Option<&'v Value>, path: &[Step]) -> Option<&'v Value> {
    value?.child(path.first()?)
}

impl Setting {
    /// `value` is the resource that these settings produced.
    pub fn origin(&self, path: &[Step], value: &Value) -> Origin<'_> {
        let mut origin = Origin::default();
        self.find(path, Some(value), &mut origin);
        origin
    }

    fn find<'a>(&'a self, path: &[Step], value: Option<&Value>, origin: &mut Origin<'a>) {
        match (self, attribute(path)) {
            (Self::Expression(source), _) => origin.add(std::slice::from_ref(source), !path.is_empty()),
            (Self::Block(fields), Some((key, rest))) => match lookup(fields, key) {
                Some(field) => field.find(rest, child(value, path), origin),
                None => origin.lacks_attribute(rest),
            },
            (Self::Block(fields), None) => fields.iter().for_each(|(_, field)| field.find(&[], None, origin)),
            (Self::Blocks(blocks), _) => blocks.overlay.get_or_init(|| Overlay::of(self)).find(path, value, origin),
        }
    }
}

/// The blocks of one kind, in order.
#[derive(Clone, Debug)]
pub struct Blocks {
    each: Vec<Setting>,
    overlay: OnceLock<Box<Overlay>>,
}

impl Blocks {
    pub fn new(each: Vec<Setting>) -> Self {
        Self { each, overlay: OnceLock::new() }
    }

    pub fn each(&self) -> &[Setting] {
        &self.each
    }

    pub(super) fn each_mut(&mut self) -> &mut [Setting] {
        self.overlay.take();
        &mut self.each
    }
}

impl PartialEq for Blocks {
    fn eq(&self, other: &Self) -> bool {
        self.each == other.each
    }
}

/// Settings laid over each other, so that a search doesn't visit each block for each block's values.
#[derive(Clone, Debug, Default)]
struct Overlay {
    settings: usize,
    /// Hashes of the blocks around each, and of the form of each.
    holders: u64,
    forms: u64,
    expressions: Vec<Source>,
    /// Those that are one block: how many, their attributes, and every source in them.
    blocks: usize,
    attributes: BTreeMap<Text, Overlay>,
    in_blocks: Vec<Source>,
    /// Those that are a list of blocks: the length of the shortest, all their blocks, and every source in them.
    lists: Option<(usize, Box<Overlay>)>,
    in_lists: Vec<Source>,
}

impl Overlay {
    fn of(setting: &Setting) -> Box<Self> {
        let mut overlay = Box::<Self>::default();
        overlay.add(setting, 0);
        overlay
    }

    /// `holder` stands for the blocks around the setting.
    fn add(&mut self, setting: &Setting, holder: u64) {
        self.settings += 1;
        self.holders = hash((self.holders, holder));
        self.forms = hash((self.forms, std::mem::discriminant(setting)));
        let sources = match setting {
            Setting::Expression(_) => &mut self.expressions,
            Setting::Block(fields) => {
                self.blocks += 1;
                fields
                    .iter()
                    .for_each(|(key, field)| self.attributes.entry(key.clone()).or_default().add(field, holder));
                &mut self.in_blocks
            }
            Setting::Blocks(blocks) => {
                let (shortest, elements) = self.lists.get_or_insert_with(|| (usize::MAX, Box::default()));
                *shortest = blocks.each.len().min(*shortest);
                blocks.each.iter().for_each(|block| elements.add(block, hash((holder, block.values()))));
                &mut self.in_lists
            }
        };
        setting.expressions(&mut Path::new(), &mut |_, source| sources.push(source.clone()));
    }

    fn find<'a>(&'a self, path: &[Step], value: Option<&Value>, origin: &mut Origin<'a>) {
        origin.add(&self.expressions, !path.is_empty());
        origin.placement.holders = hash((origin.placement.holders, self.holders));
        if [self.expressions.len(), self.blocks].iter().any(|count| (1..self.settings).contains(count)) {
            origin.placement.forms = hash((origin.placement.forms, self.forms));
        }
        if let Some((key, rest)) = attribute(path) {
            let attribute = self.attributes.get(key);
            if attribute.map_or(0, |it| it.settings) < self.blocks {
                origin.lacks_attribute(rest);
            }
            attribute.inspect(|it| it.find(rest, child(value, path), origin));
        } else {
            origin.add(&self.in_blocks, false);
        }
        if let (Some((shortest, elements)), [Step::Index(_), rest @ ..]) = (&self.lists, path) {
            origin.placement.siblings = hash((origin.placement.siblings, elements.holders));
            origin.dynamic |= value.is_some_and(|value| value.items().len() > *shortest);
            elements.find(rest, child(value, path), origin);
        } else {
            origin.add(&self.in_lists, false);
        }
    }
}
