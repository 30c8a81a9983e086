//! Whether the current plan proves that an approved effect has already happened.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::context::{Context, Side};
use super::names::visible_path;
use super::sources::instances;
use super::update::is_computed;
use super::walk::{Mode, Walk};
use crate::plan::{
    Action, Code, Effect, Kind, Object, Observed, Origin, Plan, Purpose, Shape, State, Term, without_tokens,
};
use crate::rules::Equivalence;
use crate::value::{Path, Text, Value};

/// What the current plan has on the address of an approved effect.
#[derive(Clone, Copy, PartialEq)]
pub enum Planned {
    Nothing,
    Phantom,
    Effect,
}

/// What a missing effect's own values show. It is done once the effects that it awaits are.
#[derive(Default)]
pub struct Evidence {
    /// References whose effects must be done.
    pub awaits: Vec<Text>,
    /// Whether the plan's `relevant_attributes` must be done too, as stand-ins for a local.
    pub awaits_relevant: bool,
    /// With code: the very instances that its unknown values read.
    pub awaits_instances: Vec<Text>,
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

    /// `None` if state doesn't show that the effect has happened.
    pub fn evidence(&self, context: &Context, effect: &Effect, planned: Planned) -> Option<Evidence> {
        if effect.unrecognised.is_some() {
            return None;
        }
        match effect.kind {
            Kind::Resource => self.resource_evidence(context, effect, planned),
            Kind::Output => self.output_evidence(context, effect),
            Kind::Drift | Kind::Invocation | Kind::Deferred | Kind::Unrecognised => None,
        }
    }

    fn resource_evidence(&self, context: &Context, effect: &Effect, planned: Planned) -> Option<Evidence> {
        let object = |address| self.object(context, address, &effect.variant);
        // An object that `-target` skips may still have something to do.
        let is_up_to_date = || object(&effect.address).is_some_and(|it| it.no_op || planned == Planned::Phantom);
        let prove: fn(&mut Walk) -> Option<Evidence> = match &effect.action {
            Action::Delete | Action::Forget => {
                let mut addresses = std::iter::once(&effect.address).chain(&effect.previous_address);
                return addresses.all(|address| object(address).is_none()).then(Evidence::default);
            }
            Action::Other(_) => return None,
            Action::Keep => prove_kept,
            // Its arguments are compared wherever its result is used.
            Action::Read if context.codes.is_some() => return object(&effect.address).map(|_| Evidence::default()),
            Action::Read => prove_values,
            _ if !is_up_to_date() => return None,
            Action::Create => prove_values,
            Action::Update => prove_update,
            Action::DeleteThenCreate
            | Action::CreateThenDelete
            | Action::ForgetThenCreate
            | Action::CreateThenForget => prove_replacement,
        };
        against(context, effect, self.values(context, effect)?, prove)
    }

    fn output_evidence(&self, context: &Context, effect: &Effect) -> Option<Evidence> {
        let output = match (self.state.output(effect.address.trim_start_matches("output.")), &effect.action) {
            (None, Action::Delete) => return Some(Evidence::default()),
            (None, _) | (Some(_), Action::Delete) => return None,
            (Some(output), _) => output,
        };
        if output.public && context.approved.config(effect).sensitive {
            return None;
        }
        // Any value fits an unknown one, so only a no-op shows that it was written.
        if effect.after.has_unknown() && !output.no_op {
            return None;
        }
        against(context, effect, concealed_like(effect, output.value.clone(), context), prove_output)
    }

    /// The attributes in which the object in state is not what the effect would have made.
    pub fn unmet_attributes(&self, context: &Context, effect: &Effect) -> Vec<String> {
        let makes_object = effect.action.creates() || effect.action == Action::Read;
        let Some(now) = self.values(context, effect).filter(|_| makes_object) else { return Vec::new() };
        let found = Effect { after: now, ..effect.clone() };
        let approved = Side { plan: context.approved, effect };
        let mut walk = Walk::new(context, approved, Side { effect: &found, ..approved });
        walk.compare(Some(&effect.after), Some(&found.after), Mode::Proof);
        walk.mismatches.iter().map(|mismatch| visible_path(&mismatch.path, &effect.marks)).collect()
    }

    /// Whether any object that the approved plan left alone is still there.
    pub fn is_same_state(&self, context: &Context) -> bool {
        let sample = &context.approved.unchanged_sample;
        let mut objects = self.state.objects.iter().filter(|object| object.managed);
        sample.is_empty() || objects.any(|object| sample.contains(&self.state.name_of(object, context.shared.key)))
    }
}

fn concealed_like(effect: &Effect, mut value: Value, context: &Context) -> Value {
    let concealer = context.shared.concealer;
    concealer.copies(&mut value, effect.has_schema());
    concealer.under_marks(&mut value, &effect.marks, effect.has_schema());
    value
}

/// Runs `prove` on a walk whose current side is the effect, with `now` as its `after`.
fn against(
    context: &Context,
    effect: &Effect,
    now: Value,
    prove: fn(&mut Walk) -> Option<Evidence>,
) -> Option<Evidence> {
    let found = Effect { after: now, ..effect.clone() };
    let approved = Side { plan: context.approved, effect };
    prove(&mut Walk::new(context, approved, Side { effect: &found, ..approved }))
}

fn prove_values(walk: &mut Walk) -> Option<Evidence> {
    has_values(walk).then(Evidence::default)
}

/// A move or an import.
fn prove_kept(walk: &mut Walk) -> Option<Evidence> {
    walk.untouched = true;
    prove_values(walk)
}

/// The old object may have the approved values too, so something must show that this is a new one.
fn prove_replacement(walk: &mut Walk) -> Option<Evidence> {
    (has_values(walk) && (identity_changed(walk) || has_known_edit(walk))).then(Evidence::default)
}

fn prove_update(walk: &mut Walk) -> Option<Evidence> {
    if has_edits(walk) && !identity_changed(walk) { prove_unknowns(walk) } else { None }
}

fn prove_output(walk: &mut Walk) -> Option<Evidence> {
    prove_unknowns(walk).filter(|_| has_values(walk))
}

fn has_values(walk: &Walk) -> bool {
    walk.agree(Some(&walk.approved.effect.after), Some(&walk.current.effect.after), Mode::Proof)
}

fn has_edits(walk: &mut Walk) -> bool {
    let now = &walk.current.effect.after;
    walk.real_edits().into_iter().all(|edit| {
        let found = now.at(&edit.path);
        walk.path = edit.path;
        if !walk.agree(edit.after, found, Mode::Proof) {
            return false;
        }
        // The equivalences of a refresh must not let the old value pass for the new one.
        edit.after.is_some_and(Value::has_unknown) || !walk.agree(edit.before, found, Mode::Exact)
    })
}

/// Whether some attribute that the effect sets no longer has its old value.
fn has_known_edit(walk: &mut Walk) -> bool {
    let side = walk.approved;
    let now = &walk.current.effect.after;
    walk.real_edits().into_iter().any(|edit| {
        let has_known_value = edit.after.is_some_and(|it| !it.has_unknown() && !it.is_empty());
        if is_computed(side, &edit) || !has_known_value && !side.configures(&edit.path) {
            return false;
        }
        let found = now.at(&edit.path);
        walk.path = edit.path;
        !walk.agree(edit.before, found, Mode::Proof)
    })
}

fn identity_changed(walk: &Walk) -> bool {
    let effect = walk.approved.effect;
    walk.rules().paths(Equivalence::Identity).any(|path| {
        let old = effect.before.at(&path);
        let new = walk.current.effect.after.at(&path);
        let is_renamed = effect.action == Action::Update && old != effect.after.at(&path);
        !is_renamed && old.is_some() && new.is_some() && !walk.agree(old, new, Mode::Exact)
    })
}

/// Awaits what each configured unknown refers to. `None` if state shows that one was never written.
fn prove_unknowns(walk: &Walk) -> Option<Evidence> {
    let side = walk.approved;
    if let Some(code) = side.plan.code() {
        return prove_hidden_arguments(walk, code);
    }
    let mut evidence = Evidence::default();
    let mut never_written = false;
    let mut seen = HashSet::default();
    side.effect.after.leaves(&mut Path::new(), &mut |path, leaf| {
        if *leaf != Value::Unknown {
            return;
        }
        let origin = side.origin(path);
        let has_old_value = side.effect.before.at(path) == walk.current.effect.after.at(path);
        if !origin.is_configured() || !seen.insert((origin.id(), has_old_value)) {
            return;
        }
        evidence.awaits.extend(origin.sources().flat_map(|source| source.objects()).cloned());
        if has_old_value {
            evidence.awaits_relevant |= origin.reads_local();
            // An attribute of an object that did not exist can't be the value that was there before.
            never_written |= reads_only_a_new_object(&origin, side.plan);
        }
    });
    (!never_written).then_some(evidence)
}

fn prove_hidden_arguments(walk: &Walk, code: &Code) -> Option<Evidence> {
    let effect = walk.approved.effect;
    let mut hidden = Vec::new();
    for argument in code.effects[effect.code].with_purpose(Purpose::Hidden) {
        let has_old_value = effect.before.at(&argument.path) == walk.current.effect.after.at(&argument.path);
        if let Shape::Attribute { instance, value: Observed::Unknown(_), .. } = &code.form(argument.form).shape
            && has_old_value
            && effect.after.at(&argument.path) == Some(&Value::Unknown)
            && walk.approved.plan.resource(instance).is_some_and(|it| it.action == Action::Create)
        {
            return None;
        }
        hidden.push(argument.form);
    }
    let mut evidence = Evidence::default();
    for form in code.forms_within(hidden) {
        if let Shape::Attribute { instance, value: Observed::Unknown(_), .. } = &form.shape {
            evidence.awaits_instances.push(instance.clone());
        }
    }
    Some(evidence)
}

fn reads_only_a_new_object(origin: &Origin, plan: &Plan) -> bool {
    let Some(source) = only(origin.sources()).filter(|_| !origin.inside) else { return false };
    let [Term::Object(reference)] = &*source.0 else { return false };
    let effect = only(instances(&plan.inputs, reference)).and_then(|address| plan.resource(address));
    effect.is_some_and(|effect| effect.action == Action::Create)
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
