//! Whether the current plan proves that an approved effect has already happened.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::context::{Context, Side};
use super::sources::{instances, reads_local};
use super::update::is_computed;
use super::walk::{Mode, Walk};
use crate::plan::{Action, Effect, Kind, Object, Plan, Source, State, Term, without_tokens};
use crate::rules::Equivalence;
use crate::value::{Path, Text, Value};

/// What a missing effect's own values show. It is done once the effects that it awaits are.
pub struct Evidence {
    /// References whose effects must be done.
    pub awaits: Vec<Text>,
    /// Whether the plan's `relevant_attributes` must be done too, as stand-ins for a local.
    pub awaits_relevant: bool,
}

pub struct Prover<'a> {
    state: &'a State,
    /// State holds addresses in the clear. These are the ones with a secret key, as plans have them.
    concealed: OnceCell<HashMap<Text, &'a Text>>,
}

impl<'a> Prover<'a> {
    pub fn new(state: &'a State) -> Self {
        Self { state, concealed: OnceCell::new() }
    }

    fn object(&self, context: &Context, address: &Text, deposed: &str) -> Option<&'a Object> {
        if without_tokens(address) == address.as_str() {
            return self.state.object(address, deposed);
        }
        let concealed = self.concealed.get_or_init(|| {
            let entry = |object: &'a Object| {
                let mut address = object.address.clone();
                context.shared.concealer.address(&mut address);
                (address, &object.address)
            };
            self.state.objects.iter().map(entry).collect()
        });
        self.state.object(concealed.get(address)?, deposed)
    }

    /// The attributes of the effect's object, concealed as the effect's own are.
    pub fn values(&self, context: &Context, effect: &Effect) -> Option<Value> {
        let object = self.object(context, &effect.address, &effect.variant)?;
        Some(concealed_like(effect, self.state.values(object)?, context))
    }

    /// `idle` says that the current plan has only a phantom for this address.
    pub fn evidence(&self, context: &Context, effect: &Effect, idle: bool) -> Option<Evidence> {
        let mut evidence = Evidence { awaits: Vec::new(), awaits_relevant: false };
        let object = self.object(context, &effect.address, &effect.variant);
        let now = match (effect.kind, &effect.action) {
            _ if effect.unrecognised.is_some() => return None,
            (Kind::Output, action) => match self.state.output(effect.address.trim_start_matches("output.")) {
                None => return (*action == Action::Delete).then_some(evidence),
                Some(output) => {
                    let exposed = output.public && context.approved.config(effect).sensitive;
                    let may_be_done =
                        *action != Action::Delete && !exposed && (output.no_op || !effect.after.has_unknown());
                    may_be_done.then(|| output.value.clone())?
                }
            },
            (Kind::Resource, Action::Delete | Action::Forget) => {
                let unmoved = effect.previous_address.iter().find_map(|it| self.object(context, it, &effect.variant));
                return object.or(unmoved).is_none().then_some(evidence);
            }
            (Kind::Resource, Action::Keep | Action::Read) => self.state.values(object?)?,
            (Kind::Resource, action) if *action == Action::Update || action.creates() => {
                self.state.values(object.filter(|object| object.no_op || idle)?)?
            }
            _ => return None,
        };
        let found = Effect { after: concealed_like(effect, now, context), ..effect.clone() };
        let approved = Side { plan: context.approved, effect };
        let mut walk = Walk::new(context, approved, Side { effect: &found, ..approved });
        let proven = if effect.kind == Kind::Output {
            await_unknowns(approved, &found.after, &mut evidence)
                && walk.agree(Some(&effect.after), Some(&found.after), Mode::Proof)
        } else if effect.action == Action::Update {
            has_edits(&mut walk)
                && !identity_changed(&mut walk)
                && await_unknowns(approved, &found.after, &mut evidence)
        } else {
            walk.untouched = effect.action == Action::Keep;
            walk.agree(Some(&effect.after), Some(&found.after), Mode::Proof)
                && (!effect.action.replaces() || identity_changed(&mut walk) || has_known_edit(&mut walk))
        };
        proven.then_some(evidence)
    }

    /// Whether any object that the approved plan left alone is still there.
    pub fn is_same_state(&self, context: &Context) -> bool {
        let unchanged_sample = &context.approved.unchanged_sample;
        let mut objects = self.state.objects.iter().filter(|object| object.managed);
        unchanged_sample.is_empty()
            || objects.any(|object| unchanged_sample.contains(&self.state.name_of(object, context.shared.key)))
    }
}

fn concealed_like(effect: &Effect, mut value: Value, context: &Context) -> Value {
    let concealer = context.shared.concealer;
    concealer.copies(&mut value, effect.has_schema());
    concealer.under_marks(&mut value, &effect.marks, effect.has_schema());
    value
}

fn has_edits(walk: &mut Walk) -> bool {
    let now = &walk.current.effect.after;
    walk.real_edits().into_iter().all(|edit| {
        let found = now.at(&edit.path);
        walk.path = edit.path;
        // The equivalences of a refresh must not let the old value pass for the new one.
        walk.agree(edit.after, found, Mode::Proof)
            && (edit.after.is_some_and(Value::has_unknown) || !walk.agree(edit.before, found, Mode::Exact))
    })
}

fn has_known_edit(walk: &mut Walk) -> bool {
    let (side, now) = (walk.approved, &walk.current.effect.after);
    walk.real_edits().into_iter().any(|edit| {
        let visible = !edit.after.is_none_or(|it| it.has_unknown() || it.is_empty()) || side.configures(&edit.path);
        let found = now.at(&edit.path);
        let computed = is_computed(side, &edit);
        walk.path = edit.path;
        visible && !computed && !walk.agree(edit.before, found, Mode::Proof)
    })
}

fn identity_changed(walk: &mut Walk) -> bool {
    let (effect, now) = (walk.approved.effect, &walk.current.effect.after);
    walk.rules().paths(Equivalence::Identity).any(|path| {
        // An update may give an object a new name.
        let kept = effect.action != Action::Update || effect.before.at(&path) == effect.after.at(&path);
        let (old, new) = (effect.before.at(&path), now.at(&path));
        kept && old.is_some() && new.is_some() && !walk.agree(old, new, Mode::Exact)
    })
}

/// Notes what each configured unknown refers to. False if state shows that one was never written.
fn await_unknowns(side: Side, now: &Value, evidence: &mut Evidence) -> bool {
    let (effect, mut written, mut seen) = (side.effect, true, HashSet::default());
    effect.after.leaves(&mut Path::new(), &mut |path, leaf| {
        if *leaf != Value::Unknown {
            return;
        }
        let (origin, unchanged) = (side.origin(path), effect.before.at(path) == now.at(path));
        if !origin.is_configured() || !seen.insert((origin.id(), unchanged)) {
            return;
        }
        evidence.awaits.extend(origin.sources().flat_map(|source| source.objects()).cloned());
        evidence.awaits_relevant |= unchanged && reads_local(&origin);
        // An attribute of an object that did not exist can't be the value that was there before.
        let is_new = |reference: &Text| {
            let created = |address| side.plan.resource(address).is_some_and(|it| it.action == Action::Create);
            matches!(instances(&side.plan.inputs, reference).collect::<Vec<_>>()[..], [only] if created(only))
        };
        let reads_only_new = |source: &Source| matches!(&*source.0, [Term::Object(reference)] if is_new(reference));
        written &= !(unchanged && !origin.inside && origin.source_count() == 1 && origin.sources().all(reads_only_new));
    });
    written
}

/// Drops each claim that awaits a `pending` effect, or a claim that is dropped.
pub fn drop_waiting<'p>(claims: &mut Vec<(&'p Plan, &'p Effect, Evidence)>, mut pending: Vec<&'p str>) {
    // Who waits on each reference of each plan, where `None` is the plan's `relevant_attributes`.
    let mut waiters: HashMap<(*const Plan, Option<&Text>), Vec<usize>> = HashMap::default();
    let mut awaited_by: HashMap<&str, Vec<_>> = HashMap::default();
    for (index, (plan, _, evidence)) in claims.iter().enumerate() {
        for reference in evidence.awaits.iter().map(Some).chain(evidence.awaits_relevant.then_some(None)) {
            let key = (std::ptr::from_ref(*plan), reference);
            let waiting = waiters.entry(key).or_default();
            if waiting.is_empty() {
                let references = reference.map_or(&plan.inputs.relevant[..], std::slice::from_ref);
                let effects =
                    references.iter().flat_map(|it| instances(&plan.inputs, it)).filter(|it| plan.changes(it));
                effects.for_each(|address| awaited_by.entry(address).or_default().push(key));
            }
            waiting.push(index);
        }
    }
    let mut dropped = vec![false; claims.len()];
    while let Some(address) = pending.pop() {
        for index in awaited_by.remove(address).into_iter().flatten().filter_map(|key| waiters.remove(&key)).flatten() {
            dropped[index] = true;
            pending.push(&claims[index].1.address);
        }
    }
    let mut dropped = dropped.into_iter();
    claims.retain(|_| dropped.next() == Some(false));
}
