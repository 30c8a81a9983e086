//! Follows expressions to canonical forms. It selects and joins, and never computes: this is not an interpreter.
//!
//! | Step | Module |
//! |---|---|
//! | Which expressions matter for an effect? | `effects`, `search`, `provisioners`, `providers` |
//! | Which matter for the plan as a whole? | `whole_plan` |
//! | What does an expression stand for? | `expressions`, `blocks`, `iterate`, `functions`, `errors`, `text`, `files` |
//! | What do conversions do to it? | `types`, `unify` |
//! | What does a name refer to? | `references`, `scopes`, `instances`, `objects` |
//! | Which part of a value is read? | `select`, `settle` |
//! | The graph that these build, and its stored form | `graph`, `export`, `lines` |

mod blocks;
mod effects;
mod errors;
mod export;
mod expressions;
mod files;
mod functions;
mod graph;
mod instances;
mod iterate;
mod lines;
mod objects;
mod providers;
mod provisioners;
mod references;
mod scopes;
mod search;
mod select;
mod settle;
mod text;
mod types;
mod unify;
mod whole_plan;

use std::collections::BTreeSet;

use super::archive::Archive;
use super::{Checkout, Unreadable};
use crate::plan::{Code, Outline};
use crate::value::Text;

/// How many locals, arguments and expressions may stand between a value and its source.
const MAX_DEPTH: usize = 20_000;
/// The steps that any plan may take, and how many bytes of its JSON or code allow one more.
const FREE_STEPS: usize = 2_000_000;
const BYTES_PER_STEP: usize = 2;

pub struct Found {
    pub code: Code,
    /// An outline of OpenTofu's `encryption` block. Empty if there is none.
    pub encryption: String,
    /// As in [`super::Followed::reads`].
    pub reads: Option<BTreeSet<Text>>,
}

struct Follower<'a> {
    plan: &'a Outline,
    /// `None` if the saved plan doesn't say.
    workspace: Option<&'a str>,
    graph: graph::Graph,
    objects: objects::Objects<'a>,
    scopes: scopes::Scopes<'a>,
    files: files::Files<'a>,
    types: types::Types,
    selections: select::Selections,
    providers: providers::Providers,
    known_scalars: foldhash::HashMap<graph::Id, Option<graph::Id>>,
    loosened: unify::Loosened,
    /// Set inside an argument of `try` or `can`.
    may_fail: Option<Vec<graph::Id>>,
    whole_plan: whole_plan::WholePlan,
    lines: lines::Lines,
    depth: usize,
    steps_left: usize,
    /// After the first failure, everything is followed to [`graph::MISSING`] at once, and the result is dropped.
    failure: Option<Unreadable>,
}

pub fn run(
    archive: &Archive,
    workspace: Option<&str>,
    plan: &Outline,
    checkout: Option<&dyn Checkout>,
) -> Result<Found, Unreadable> {
    let mut follower = Follower {
        plan,
        workspace,
        graph: graph::Graph::new(),
        objects: objects::Objects::of(plan),
        scopes: scopes::Scopes::new(archive)?,
        files: files::Files::new(checkout.map(|checkout| checkout as _)),
        types: Default::default(),
        selections: Default::default(),
        providers: Default::default(),
        known_scalars: Default::default(),
        loosened: Default::default(),
        may_fail: None,
        whole_plan: Default::default(),
        lines: Default::default(),
        depth: 0,
        steps_left: FREE_STEPS + (plan.bytes + archive.code_bytes()) / BYTES_PER_STEP,
        failure: None,
    };
    if !plan.effects.is_empty() {
        follower.every_provider_configuration();
        follower.scan_every_module();
    }
    let effects: Vec<_> = plan.effects.iter().map(|effect| follower.effect(effect)).collect();
    let code = export::code(&mut follower, &effects);
    if let Some(failure) = follower.failure {
        return Err(failure);
    }
    let mut reads = follower.files.named();
    reads.iter_mut().for_each(|reads| reads.extend(follower.scopes.source_files()));
    let encryption = follower.scopes.module_of(scopes::ROOT).encryption.iter().map(whole_plan::outline_of).collect();
    Ok(Found { code, reads, encryption })
}

impl Follower<'_> {
    fn fail(&mut self, why: Unreadable) -> graph::Id {
        self.failure.get_or_insert(why);
        graph::MISSING
    }

    /// Returns whether following may go on.
    fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        if self.steps_left == 0 || self.depth > MAX_DEPTH {
            self.fail(Unreadable::TooComplex);
        }
        self.failure.is_none()
    }

    /// Every recursion goes through here, so that no code can exhaust the time or the stack.
    fn deeper<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if !self.spend(1) {
            return None;
        }
        self.depth += 1;
        let result = stacker::maybe_grow(256 << 10, 4 << 20, || step(self));
        self.depth -= 1;
        Some(result)
    }
}
