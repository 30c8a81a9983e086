//! Finds a plan's effects. Their secrets are still in the clear here.

use serde_json::value::RawValue;

use super::address::{Address, provider_source};
use super::masks::Mask;
use super::raw::{Change, Document, Entry, Raw, Str};
use super::{ReadError, Values};
use crate::plan::{Action, Effect, Kind};
use crate::value::{Path, Secret, Text, Value};

pub fn is_effect(entry: &Entry) -> bool {
    entry.change.action() != Action::Keep
        || entry.previous_address.as_ref().is_some_and(|previous| **previous != *entry.address)
        || entry.change.importing.is_some()
        || !entry.unrecognised.is_empty()
        || !entry.change.unrecognised.is_empty()
        || !is_known_mode(&entry.mode)
}

/// Nothing outside a `check` block can read its data source, and the apply reads it again whatever it answered.
pub fn is_check_read(entry: &Entry) -> bool {
    let is_plain = entry.unrecognised.is_empty() && entry.change.unrecognised.is_empty();
    entry.mode == "data" && entry.action_reason == "read_because_check_nested" && is_plain
}

fn is_known_mode(mode: &str) -> bool {
    matches!(mode, "managed" | "data" | "ephemeral")
}

impl Values<'_> {
    pub fn effects(&self, document: &Document, refresh_only: bool) -> Result<Vec<Effect>, ReadError> {
        let changes = document.resource_changes.iter().filter(|entry| is_effect(entry) && !is_check_read(entry));
        let mut effects = Vec::with_capacity(changes.clone().count() + document.output_changes.len());
        for entry in changes {
            effects.push(self.resource(entry, Kind::Resource)?);
        }
        for entry in document.resource_drift.iter().filter(|_| refresh_only) {
            effects.push(self.resource(entry, Kind::Drift)?);
        }
        for (name, change) in &document.output_changes {
            if change.action() != Action::Keep || !change.unrecognised.is_empty() {
                effects.push(Effect {
                    address: format!("output.{name}").into(),
                    kind: Kind::Output,
                    ..self.change_at(name, change)?
                });
            }
        }
        for invocation in &document.action_invocations {
            effects.push(self.invocation(invocation)?);
        }
        for deferred in document.deferred_changes.iter().chain(&document.deferred_action_invocations) {
            let effect = match (&deferred.resource_change, deferred.action_invocation) {
                (Some(entry), _) => self.resource(entry, Kind::Deferred)?,
                (None, Some(invocation)) => self.invocation(invocation)?,
                (None, None) => return Err(ReadError::Inconsistent("a deferred entry is empty")),
            };
            let action = Action::Other(format!("{} later ({})", effect.action.name(), deferred.reason).into());
            let inner = effect.unrecognised.iter().flat_map(Value::fields).cloned();
            let unrecognised = Some(Value::object(inner.chain(self.unrecognised(&deferred.unrecognised)?)))
                .filter(|it| !it.is_empty());
            effects.push(Effect { kind: Kind::Deferred, action, unrecognised, ..effect });
        }
        for (key, raw) in &document.unrecognised {
            let (address, action) = (Text::from(&**key), Action::Other("unrecognised section".into()));
            let after = self.digest_of(raw)?;
            effects.push(Effect { address, kind: Kind::Unrecognised, action, after, ..Effect::default() });
        }
        effects.sort_by(|a, b| a.key().cmp(&b.key()));
        if effects.windows(2).any(|pair| pair[0].key() == pair[1].key()) {
            return Err(ReadError::Inconsistent("it lists one change twice"));
        }
        effects.iter_mut().enumerate().for_each(|(index, effect)| effect.code = index);
        Ok(effects)
    }

    pub fn resource(&self, entry: &Entry, kind: Kind) -> Result<Effect, ReadError> {
        let mut effect = self.change_at(&entry.address, &entry.change)?;
        if !entry.unrecognised.is_empty() || !is_known_mode(&entry.mode) {
            let mut fields = self.unrecognised(entry.unrecognised.iter().chain(&entry.change.unrecognised))?;
            fields.push(("mode".into(), Value::String(entry.mode.clone())));
            effect.unrecognised = Some(Value::object(fields));
        }
        Ok(Effect {
            address: Text::from(&*entry.address),
            kind,
            variant: entry.deposed.clone(),
            type_name: Address::parse(&entry.address).type_name.into(),
            provider: provider_source(&entry.provider_name).into(),
            previous_address: entry.previous_address.clone().filter(|previous| **previous != *entry.address),
            ..effect
        })
    }

    /// Findings about each of its values look the address up.
    fn change_at(&self, address: &str, change: &Change) -> Result<Effect, ReadError> {
        let values_left = self.budget.values_left();
        let effect = self.change(change)?;
        self.budget.reread(address.len() * (values_left - self.budget.values_left()))?;
        Ok(effect)
    }

    pub fn change(&self, change: &Change) -> Result<Effect, ReadError> {
        let mut after = self.parse(change.after)?;
        self.mask(change.after_unknown)?.make_unknown(&mut after);
        let masks = (self.mask(change.before_sensitive)?, self.mask(change.after_sensitive)?);
        let (before_marks, after_marks) = (&masks.0.marks, &masks.1.marks);
        let optional = |raw: Raw| raw.map(|raw| self.parse(Some(raw))).transpose();
        let replace_paths = self.parse(change.replace_paths)?;
        let forced_by = replace_paths.items().iter().filter_map(|path| path.items().first()?.as_str());
        let mut forced_by: Vec<_> = forced_by.map(Text::from).collect();
        forced_by.sort();
        let unrecognised = Some(self.unrecognised(&change.unrecognised)?).filter(|fields| !fields.is_empty());
        Ok(Effect {
            action: change.action(),
            importing: optional(change.importing)?,
            identity: optional(change.before_identity)?,
            before: self.parse(change.before)?,
            after,
            marks_change: before_marks != after_marks,
            marks: before_marks.union(after_marks),
            unrecognised: unrecognised.map(Value::object),
            forced_by,
            ..Effect::default()
        })
    }

    fn invocation(&self, raw: &RawValue) -> Result<Effect, ReadError> {
        let whole = self.parse(Some(raw))?;
        let field = |name| whole.get(name).cloned().unwrap_or_default();
        let text = |name| Text::from(whole.get(name).and_then(Value::as_str).unwrap_or_default());
        let mut after = field("config_values");
        Mask::new(field("config_unknown"), &self.budget)?.make_unknown(&mut after);
        let (mut trigger, mut unrecognised) = (Vec::new(), Vec::new());
        for (key, value) in whole.fields() {
            match key.as_str() {
                "address" | "type" | "name" | "provider_name" => {}
                "config_values" | "config_unknown" | "config_sensitive" => {}
                "lifecycle_action_trigger" | "invoke_action_trigger" => {
                    value.leaves(&mut Path::new(), &mut |_, leaf| {
                        if let Value::String(part) | Value::Number(part) = leaf {
                            trigger.push(part.clone());
                        }
                    })
                }
                _ => unrecognised.push((key.clone(), self.concealed(value))),
            }
        }
        Ok(Effect {
            address: text("address"),
            kind: Kind::Invocation,
            variant: trigger.join(" ").into(),
            type_name: text("type"),
            provider: provider_source(&text("provider_name")).into(),
            action: Action::Other("invoke".into()),
            after,
            marks: Mask::new(field("config_sensitive"), &self.budget)?.marks,
            unrecognised: (!unrecognised.is_empty()).then(|| Value::object(unrecognised)),
            ..Effect::default()
        })
    }

    fn unrecognised<'k>(
        &self,
        fields: impl IntoIterator<Item = &'k (Str<'k>, &'k RawValue)>,
    ) -> Result<Vec<(Text, Value)>, ReadError> {
        fields.into_iter().map(|(key, raw)| Ok((Text::from(&**key), self.digest_of(raw)?))).collect()
    }

    fn digest_of(&self, raw: &RawValue) -> Result<Value, ReadError> {
        Ok(self.concealed(&self.parse(Some(raw))?))
    }

    /// No mask says where the secrets are in a value that this program doesn't know.
    fn concealed(&self, value: &Value) -> Value {
        Value::Secret(Box::new(Secret { digest: self.key.value(value), documents: Vec::new() }))
    }
}
