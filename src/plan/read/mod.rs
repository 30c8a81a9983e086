//! Reads the output of `show -json`. Only effects, and what they refer to, are built as values.

pub mod address;
mod configs;
mod coverage;
mod credentials;
mod effects;
mod error;
mod masks;
mod objects;
mod outline;
mod providers;
mod raw;
mod referents;
mod syntax;
mod trace;

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
pub use error::ReadError;
use foldhash::HashMap;
pub use outline::{Outline, outline};
use raw::{Check, Document, Raw};

use super::secrets::Collector;
use super::state::Output;
use super::{Action, Concealer, Effect, Inputs, Kind, Plan, Reading, Saved, State, conceal, edits};
use crate::value::{Budget, Digest, DigestKey, Path, Step, Text, Value};

/// How many untouched objects a plan remembers, to recognise its state later.
const UNCHANGED_SAMPLE_SIZE: usize = 64;

/// Builds values within the plan's budget.
struct Values<'a> {
    key: &'a DigestKey,
    budget: Budget,
    masks: RefCell<HashMap<Text, Rc<masks::Mask>>>,
}

impl Values<'_> {
    fn parse(&self, raw: Raw) -> Result<Value, ReadError> {
        Ok(raw.map(|raw| Value::from_raw(raw, &self.budget)).transpose()?.unwrap_or_default())
    }
}

/// Reads the JSON alone.
pub fn read(bytes: Bytes, key: &DigestKey) -> Result<Reading, ReadError> {
    read_with(bytes, None, key)
}

/// `saved` is what `source` made of the same plan.
pub fn read_with(bytes: Bytes, saved: Option<Saved>, key: &DigestKey) -> Result<Reading, ReadError> {
    decode(bytes, |text, bytes| read_text(text, bytes, saved, key))
}

/// Calls `read` with the text, and with bytes that it is a slice of.
fn decode<T>(bytes: Bytes, read: impl FnOnce(&str, &Bytes) -> Result<T, ReadError>) -> Result<T, ReadError> {
    if bytes.starts_with(b"PK\x03\x04") {
        return Err(ReadError::Binary);
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => Err(ReadError::Encoding),
        (Cow::Borrowed(text), ..) => read(text, &bytes),
        (Cow::Owned(text), ..) => decode(text.into(), read),
    }
}

fn root_variables(values: &Values, document: &Document) -> Result<Vec<(Text, Value)>, ReadError> {
    document.variables.iter().map(|(name, raw)| Ok((name.clone(), values.parse(raw.value)?))).collect()
}

fn is_refresh_only(document: &Document, state: &State) -> bool {
    state.objects.iter().any(|object| object.managed)
        && !document.resource_changes.iter().any(|entry| entry.mode == "managed")
        && document.complete != Some(false)
}

fn read_text(text: &str, bytes: &Bytes, saved: Option<Saved>, key: &DigestKey) -> Result<Reading, ReadError> {
    let document = parse_document(text)?;
    let values = Values { key, budget: Budget::for_input(text.len()), masks: RefCell::default() };
    let mut variables = root_variables(&values, &document)?;

    let mut secrets = Collector::new(key);
    let mut state = objects::Indexer::new(&values, bytes, Some(&mut secrets)).index(&document)?;
    let check_reads = document.resource_changes.iter().filter(|entry| effects::is_check_read(entry));
    let mut plan = Plan {
        errored: document.errored,
        timestamp: document.timestamp.clone(),
        effects: values.effects(&document, is_refresh_only(&document, &state))?,
        check_reads: check_reads.map(|entry| Text::from(&*entry.address)).collect(),
        saved,
        failing_checks: failing_checks(&values, &document.checks)?,
        ..Plan::default()
    };
    if let Some(saved) = &mut plan.saved {
        if saved.code.as_ref().is_ok_and(|code| !code.is_consistent(plan.effects.len())) {
            return Err(ReadError::OtherSource);
        }
        saved.key_digests(key);
    }
    coverage::check(text, &document, &state, &plan.effects, &values)?;
    trace_configuration(&mut plan, &values, &document, &variables, &state)?;
    plan.drifted = drifted(&plan, &values, &document, &mut secrets)?;
    let before_drift = objects::before_drift(&document, &plan, bytes);
    let partial = document.complete == Some(false) || coverage::unlisted(&state, &plan.effects).next().is_some();
    plan.unchanged_sample = unchanged_sample(&plan, &state, key);
    state.outputs = outputs(&values, &document, &mut secrets)?;

    let declared = &document.configuration.root_module.variables;
    let is_sensitive = |name: &Text| declared.get(name).is_some_and(|variable| variable.sensitive);
    variables.iter().filter(|(name, _)| is_sensitive(name)).for_each(|(_, value)| secrets.add(value));
    plan.effects.iter().for_each(|effect| collect_marked(effect, &mut secrets));
    collect_module_secrets(&values, &document.configuration.root_module, &mut secrets)?;
    let (secrets, filter) = secrets.finish();

    let concealer = Concealer::with_filter(key, &secrets, filter);
    for effect in &mut plan.effects {
        let marks = std::mem::take(&mut effect.marks);
        concealer.marked(effect, marks, &plan.configs[effect.config].settings);
    }
    concealer.plan(&mut plan);
    for (name, value) in &mut variables {
        if is_sensitive(name) { concealer.wholly(value) } else { concealer.copies(value, false) }
    }
    for output in &mut state.outputs {
        if output.public {
            concealer.copies(&mut output.value, false)
        } else {
            concealer.wholly(&mut output.value)
        }
        output.public &= !conceal::holds_secret(&output.value);
    }
    drop(concealer);
    Ok(Reading { plan: Plan { secrets, ..plan }, state, before_drift, partial, variables })
}

fn parse_document(text: &str) -> Result<Document<'_>, ReadError> {
    let document: Document = serde_json::from_str(text).map_err(|failure| error::diagnose(text, Some(failure)))?;
    if document.format_version.is_empty() || document.planned_values.is_none() {
        return Err(error::diagnose(text, None));
    }
    if !matches!(document.format_version.split('.').next(), Some("0" | "1")) {
        return Err(ReadError::Version);
    }
    if document.resource_changes.iter().any(|entry| entry.address.is_empty() || entry.change.actions.0.is_none()) {
        return Err(ReadError::Inconsistent("a resource change lacks its address or its actions"));
    }
    Ok(document)
}

fn trace_configuration(
    plan: &mut Plan,
    values: &Values,
    document: &Document,
    variables: &[(Text, Value)],
    state: &State,
) -> Result<(), ReadError> {
    let configuration = &document.configuration;
    let mut tracer = trace::Tracer::new(values, &configuration.root_module, variables);
    plan.configs = tracer.configs(&mut plan.effects, configuration)?;
    plan.providers = tracer.providers(configuration, state)?;
    let ephemeral_resources = tracer.ephemeral_resources()?;
    let mut inputs = Inputs { ephemeral_resources, ..tracer.module_variables()? };
    for relevant in &document.relevant_attributes {
        let step = |step: &Value| match step {
            Value::Number(index) => index.parse().ok().map(Step::Index),
            _ => step.as_str().map(|key| Step::Key(key.into())),
        };
        let path: Path = values.parse(relevant.attribute)?.items().iter().map_while(step).collect();
        inputs.relevant.push(address::reference(&relevant.resource, &path).into());
    }
    inputs.relevant.sort();
    inputs.relevant.dedup();
    tracer.objects.extend(inputs.relevant.iter().cloned());
    let mut references = Vec::from_iter(tracer.objects);
    references.sort_unstable();
    let mut resolver = referents::Resolver::new(values, &plan.effects, state);
    let resolved = references.into_iter().map(|reference| resolver.resolve(&reference).map(|to| (reference, to)));
    inputs.referents = resolved.collect::<Result<_, _>>()?;
    plan.inputs = inputs;
    Ok(())
}

fn collect_marked(effect: &Effect, secrets: &mut Collector) {
    for path in effect.marks.paths() {
        let [before, after] =
            [&effect.before, &effect.after].map(|end| end.at(path).filter(|_| !is_published(end, path)));
        before.into_iter().chain(after.filter(|_| before != after)).for_each(|secret| secrets.add(secret));
    }
}

/// Starts the name of an attribute in which a provider repeats a marked value that is no secret, as AWS does for a plain
/// SSM parameter.
const PUBLISHED: &str = "insecure_";

fn is_published(object: &Value, marked: &[Step]) -> bool {
    let [Step::Key(name)] = marked else { return false };
    object.get(&format!("{PUBLISHED}{name}")).is_some_and(|copy| Some(copy) == object.get(name))
}

/// The constants that sensitive variables of modules get.
fn collect_module_secrets(values: &Values, module: &raw::Module, secrets: &mut Collector) -> Result<(), ReadError> {
    for call in module.module_calls.values() {
        for (name, variable) in call.module.variables.iter().filter(|(_, variable)| variable.sensitive) {
            match call.expressions.get(name) {
                Some(argument) => {
                    values.parse(Some(argument))?.get("constant_value").into_iter().for_each(|it| secrets.add(it))
                }
                None => secrets.add(&values.parse(variable.default)?),
            }
        }
        collect_module_secrets(values, &call.module, secrets)?;
    }
    Ok(())
}

fn failing_checks(values: &Values, checks: &[Check]) -> Result<Vec<(Text, Value)>, ReadError> {
    let fails = |check: &&Check| matches!(check.status.as_str(), "fail" | "error");
    let mut failing = Vec::new();
    for check in checks {
        let mut instances: Vec<_> = check.instances.iter().filter(fails).collect();
        if instances.is_empty() {
            instances.extend(Some(check).filter(fails));
        }
        for instance in instances {
            let problems = values.parse(instance.problems)?;
            let messages = problems.items().iter().filter_map(|problem| problem.get("message").cloned());
            failing.push((instance.address.to_display.clone(), Value::Array(messages.collect())));
        }
    }
    Ok(failing)
}

fn drifted(
    plan: &Plan,
    values: &Values,
    document: &Document,
    secrets: &mut Collector,
) -> Result<Vec<(Text, Vec<Text>)>, ReadError> {
    let mut drifted = Vec::new();
    for entry in &document.resource_drift {
        if plan.changes(&entry.address) {
            let drift = values.resource(entry, Kind::Drift)?;
            collect_marked(&drift, secrets);
            let attribute =
                |edit: super::Edit| if let Step::Key(key) = edit.path.first()? { Some(key.clone()) } else { None };
            let mut attributes: Vec<_> = edits(&drift.before, &drift.after).into_iter().filter_map(attribute).collect();
            attributes.dedup();
            drifted.push((drift.address, attributes));
        }
    }
    Ok(drifted)
}

fn unchanged_sample(plan: &Plan, state: &State, key: &DigestKey) -> Vec<Digest> {
    let alone: Vec<_> =
        state.objects.iter().filter(|object| object.managed && !plan.changes(&object.address)).collect();
    alone
        .iter()
        .step_by(alone.len().div_ceil(UNCHANGED_SAMPLE_SIZE).max(1))
        .map(|object| state.name_of(object, key))
        .collect()
}

/// Each output as the apply would leave it.
fn outputs(values: &Values, document: &Document, secrets: &mut Collector) -> Result<Vec<Output>, ReadError> {
    let mut outputs = Vec::new();
    for (name, change) in &document.output_changes {
        let effect = values.change(change)?;
        collect_marked(&effect, secrets);
        if effect.action != Action::Delete {
            outputs.push(Output {
                name: name.clone(),
                public: effect.marks.paths().next().is_none(),
                no_op: effect.action == Action::Keep,
                value: effect.after,
            });
        }
    }
    let prior = &document.prior_state.values.outputs;
    for (name, output) in prior.iter().filter(|(name, _)| !document.output_changes.contains_key(*name)) {
        let value = values.parse(output.value)?;
        if output.sensitive {
            secrets.add(&value);
        }
        outputs.push(Output { name: name.clone(), value, public: !output.sensitive, no_op: false });
    }
    let declared = &document.configuration.root_module.outputs;
    for output in outputs.iter_mut().filter(|output| declared.get(&output.name).is_some_and(|it| it.sensitive)) {
        if std::mem::take(&mut output.public) {
            secrets.add(&output.value);
        }
    }
    outputs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(outputs)
}
