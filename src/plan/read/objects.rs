//! Indexes the objects in state, and finds the secrets of those that the plan leaves alone.

use bytes::Bytes;
use foldhash::{HashSet, HashSetExt};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::address::Address;
use super::raw::{Document, Raw, StateModule, Str};
use super::{PUBLISHED, ReadError, Values, effects, is_published};
use crate::plan::secrets::Collector;
use crate::plan::state::Object;
use crate::plan::{Marks, Plan, State};
use crate::value::{Text, Value};

pub struct Indexer<'a, 'k> {
    values: &'a Values<'a>,
    text: &'a Bytes,
    secrets: Option<&'a mut Collector<'k>>,
    objects: Vec<Object>,
}

impl<'a, 'k> Indexer<'a, 'k> {
    pub fn new(values: &'a Values, text: &'a Bytes, secrets: Option<&'a mut Collector<'k>>) -> Self {
        Self { values, text, secrets, objects: Vec::new() }
    }

    pub fn index(mut self, document: &'a Document) -> Result<State, ReadError> {
        let untouched = document.resource_changes.iter().filter(|entry| !effects::is_effect(entry));
        let mut listed = HashSet::with_capacity(untouched.clone().count());
        self.objects.reserve_exact(document.resource_changes.len());
        for entry in untouched.filter(|entry| entry.mode != "ephemeral") {
            let change = &entry.change;
            self.add(&entry.address, &entry.deposed, change.after, true);
            self.collect(change.after, change.after_sensitive)?;
            if change.before_sensitive.map(RawValue::get) != change.after_sensitive.map(RawValue::get) {
                self.collect(change.after, change.before_sensitive)?;
            }
            listed.insert((&*entry.address, entry.deposed.as_str()));
        }
        self.module(&document.prior_state.values.root_module, &listed)?;
        Ok(state_of(self.text, self.objects))
    }

    fn module(&mut self, module: &'a StateModule, listed: &HashSet<(&str, &str)>) -> Result<(), ReadError> {
        for resource in &module.resources {
            let address = resource.full_address(&module.address);
            if !listed.contains(&(&*address, resource.deposed_key.as_str())) {
                self.add(&address, &resource.deposed_key, resource.values, false);
                self.collect(resource.values, resource.sensitive_values)?;
            }
        }
        module.child_modules.iter().try_for_each(|child| self.module(child, listed))
    }

    fn add(&mut self, address: &str, deposed: &Text, values: Raw, no_op: bool) {
        self.objects.push(object(self.text, address, deposed, values, no_op));
    }

    fn collect(&mut self, values: Raw, mask: Raw<'a>) -> Result<(), ReadError> {
        let Some(secrets) = &mut self.secrets else { return Ok(()) };
        let marks = &self.values.mask(mask)?.marks;
        let Some(values) = values.filter(|_| marks.paths().next().is_some()) else { return Ok(()) };
        if marks.depth_in(&[]).is_some() {
            secrets.add(&self.values.parse(Some(values))?);
            return Ok(());
        }
        let attributes = values.deserialize_map(MarkedAttributes(marks));
        let attributes = attributes.map_err(|_| ReadError::Inconsistent("a resource is not an object"))?;
        let parse = |(name, raw): (Str, &RawValue)| Ok((Text::from(&*name), self.values.parse(Some(raw))?));
        let object = Value::object(attributes.into_iter().map(parse).collect::<Result<Vec<_>, ReadError>>()?);
        let marked = marks.paths().filter(|path| !is_published(&object, path));
        marked.filter_map(|path| object.at(path)).for_each(|secret| secrets.add(secret));
        Ok(())
    }
}

/// The drifted objects that the plan has an effect for, as they were before the refresh.
pub fn before_drift(document: &Document, plan: &Plan, text: &Bytes) -> State {
    let entries = document.resource_drift.iter().filter(|entry| plan.changes(&entry.address));
    let objects = entries.map(|entry| object(text, &entry.address, &entry.deposed, entry.change.before, true));
    state_of(text, objects.collect())
}

fn state_of(text: &Bytes, mut objects: Vec<Object>) -> State {
    objects.sort_unstable_by(|a, b| (&a.address, &a.deposed).cmp(&(&b.address, &b.deposed)));
    State { text: text.clone(), objects, outputs: Vec::new() }
}

/// `values` is a slice of `text`.
fn object(text: &Bytes, address: &str, deposed: &Text, values: Raw, no_op: bool) -> Object {
    let parts = Address::parse(address);
    let values = values.map_or(0..0, |raw| {
        let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + raw.get().len()
    });
    Object {
        address: address.into(),
        deposed: deposed.clone(),
        type_name: parts.type_name.into(),
        managed: !parts.is_data(),
        no_op,
        values,
    }
}

/// Picks the attributes that hold a mark, and their published copies, out of a resource, and skips the rest.
struct MarkedAttributes<'a>(&'a Marks);

impl<'de> Visitor<'de> for MarkedAttributes<'_> {
    type Value = Vec<(Str<'de>, &'de RawValue)>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut found = Vec::new();
        while let Some(name) = map.next_key::<Str>()? {
            if !self.0.any_within(name.strip_prefix(PUBLISHED).unwrap_or(&name)) && !self.0.any_within(&name) {
                map.next_value::<IgnoredAny>()?;
            } else if let Some(raw) = map.next_value()? {
                found.push((name, raw));
            }
        }
        Ok(found)
    }
}
