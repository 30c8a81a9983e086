//! What the comparisons of single effects share.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::findings::Shown;
use super::forms::Codes;
use super::providers::ProviderInstance;
use crate::plan::{Concealer, Config, Effect, EffectCode, Origin, OriginId, Plan, Source};
use crate::rules::{Applicable, Rules, Subject};
use crate::value::{DigestKey, Path, Step, Text};

/// Holds for a whole comparison.
pub struct Shared<'a> {
    pub rules: &'a Rules,
    pub key: &'a DigestKey,
    pub concealer: &'a Concealer<'a>,
}

impl<'a> Shared<'a> {
    pub fn new(rules: &'a Rules, key: &'a DigestKey, concealer: &'a Concealer<'a>) -> Self {
        Self { rules, key, concealer }
    }

    pub fn rules_about(&self, subject: Subject) -> Rc<Applicable<'a>> {
        if subject.type_name.is_empty() || !self.rules.go_by_type_alone(subject.type_name) {
            return Rc::new(self.rules.about(subject));
        }
        Rules::built_in_for_type(subject.type_name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    Approved,
    Current,
}

/// An effect, and the plan that it belongs to.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub plan: &'a Plan,
    pub effect: &'a Effect,
}

impl<'a> Side<'a> {
    pub fn config(self) -> &'a Config {
        self.plan.config(self.effect)
    }

    pub fn origin(self, path: &[Step]) -> Origin<'a> {
        self.config().settings.origin(path, &self.effect.after)
    }

    pub fn configures(self, path: &[Step]) -> bool {
        // The JSON leaves out `dynamic` blocks.
        self.origin(path).is_configured() || self.code().is_some_and(|code| code.hidden_around(path).is_some())
    }

    pub fn code(self) -> Option<&'a EffectCode> {
        Some(&self.plan.code()?.effects[self.effect.code])
    }
}

/// How each plan's configuration sets one path.
pub struct Origins<'a> {
    pub approved: Origin<'a>,
    pub current: Origin<'a>,
}

impl<'a> Origins<'a> {
    pub fn is_configured(&self) -> bool {
        self.approved.is_configured() || self.current.is_configured()
    }

    pub fn source_pairs(&self) -> impl Iterator<Item = (&'a Source, &'a Source)> {
        self.approved.sources().zip(self.current.sources())
    }
}

/// Holds for one approved plan against the current one.
pub struct Context<'a, 's> {
    pub shared: &'a Shared<'s>,
    pub approved: &'a Plan,
    pub current: &'a Plan,
    /// `None` unless both plans have code.
    pub codes: Option<Codes<'a>>,
    pub commits: &'a [String],
    /// The addresses of the approved effects that have already happened.
    pub done: &'a HashSet<&'a str>,
    /// All plans of the baseline. The others account for what this one doesn't name.
    pub baseline_plans: Vec<&'a Plan>,
    pub memo: Memo,
    /// A second context for finding likely causes. Comparing sources records which locals were read,
    /// and a search for a cause must not change the verdict.
    pub for_causes: Option<&'a Context<'a, 's>>,
}

/// Answers that are the same for many effects, so that the cost stays linear.
#[derive(Default)]
pub struct Memo {
    same_inputs: OnceCell<bool>,
    /// The two configurations that were compared last, which the instances of a resource share.
    same_configs: Cell<Option<([usize; 2], bool)>>,
    pub same_providers: OnceCell<bool>,
    pub tag_attributes: RefCell<HashMap<Text, Vec<String>>>,
    pub referents: RefCell<HashMap<Text, bool>>,
    pub references_done: RefCell<HashMap<Text, bool>>,
    pub relevant_effects: OnceCell<Result<(), String>>,
    pub relevant_values: RefCell<HashMap<Text, Result<(), String>>>,
    pub read_directly: OnceCell<HashSet<Path>>,
    pub local_done: OnceCell<bool>,
    /// The variables whose waivers were used.
    pub waived: RefCell<BTreeSet<Text>>,
    /// The same for attributes of data sources.
    pub ignored: RefCell<BTreeSet<Text>>,
    pub changed_variables: RefCell<HashMap<Text, Rc<[Text]>>>,
    /// The modules whose locals were read: their variables are compared once, at the end.
    pub locals_read: RefCell<BTreeSet<Text>>,
    /// The provider instances that have been compared, and whether with their default tags.
    pub providers: RefCell<HashSet<(ProviderInstance, ProviderInstance, bool)>>,
    pub ephemeral_resources: RefCell<HashMap<Text, Result<(), String>>>,
    /// The providers of which every configuration has been compared, with the tag attributes that were unknown.
    pub provider_sources: RefCell<HashSet<(Text, Vec<String>)>>,
    /// For each plan and provider, the configuration that shows the account of the job's own credentials.
    pub ambient_providers: RefCell<HashMap<(*const Plan, Text), Option<usize>>>,
    /// The root variables that providers read, and only as credentials.
    pub credentials: OnceCell<HashSet<Text>>,
    pub same_origins: ByOrigin<Result<(), String>>,
    pub rewritten_origins: ByOrigin<bool>,
    pub origins_done: ByOrigin<bool>,
    pub origin_causes: ByOrigin<Option<String>>,
    pub origin_descriptions: ByOrigin<(Shown, Shown)>,
}

/// Answers about a path's origins in the two plans. A thousand values may share an origin that has a thousand terms.
pub struct ByOrigin<T>(RefCell<HashMap<[OriginId; 2], T>>);

impl<T> Default for ByOrigin<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> ByOrigin<T> {
    pub fn get(&self, origins: &Origins, answer: impl FnOnce() -> T) -> T {
        // Without a source, an id doesn't tell one resource from another.
        if origins.approved.source_count() == 0 && origins.current.source_count() == 0 {
            return answer();
        }
        self.0.borrow_mut().entry([origins.approved.id(), origins.current.id()]).or_insert_with(answer).clone()
    }
}

impl<'a, 's> Context<'a, 's> {
    pub fn new(shared: &'a Shared<'s>, approved: &'a Plan, current: &'a Plan, done: &'a HashSet<&'a str>) -> Self {
        Self {
            shared,
            approved,
            current,
            codes: approved.code().zip(current.code()).map(|(approved, current)| Codes::new(approved, current)),
            commits: &[],
            done,
            baseline_plans: Vec::new(),
            memo: Memo::default(),
            for_causes: None,
        }
    }

    /// Whether the configurations of two effects are equal, and read equal values.
    pub fn same_configuration(&self, approved: &Effect, current: &Effect) -> bool {
        if !self.same_inputs() {
            return false;
        }
        let pair = [approved.config, current.config];
        let same = match self.memo.same_configs.get() {
            Some((last, same)) if last == pair => same,
            _ => self.approved.config(approved) == self.current.config(current),
        };
        self.memo.same_configs.set(Some((pair, same)));
        same
    }

    /// If so, equal expressions need no tracing.
    pub fn same_inputs(&self) -> bool {
        *self.memo.same_inputs.get_or_init(|| self.approved.inputs == self.current.inputs)
    }
}
