//! The state that a plan was made against. Values stay as unparsed text until they are needed.

use std::ops::Range;

use bytes::Bytes;

use crate::rules::{Equivalence, FIRST_EDITION, Rules};
use crate::value::{Budget, Digest, DigestKey, Text, Value};

#[derive(Default)]
pub struct State {
    pub(super) text: Bytes,
    /// Sorted by address, then deposed key.
    pub objects: Vec<Object>,
    /// Sorted by name.
    pub outputs: Vec<Output>,
}

pub struct Object {
    pub address: Text,
    pub deposed: Text,
    pub type_name: Text,
    pub managed: bool,
    /// The plan looked at the object and found nothing to do. `-target` leaves this false.
    pub no_op: bool,
    pub(super) values: Range<usize>,
}

pub struct Output {
    pub name: Text,
    /// The value after the apply, concealed.
    pub value: Value,
    pub public: bool,
    /// The plan lists it as a no-op.
    pub no_op: bool,
}

impl State {
    pub fn object(&self, address: &str, deposed: &str) -> Option<&Object> {
        let found =
            self.objects.binary_search_by(|it| (it.address.as_str(), it.deposed.as_str()).cmp(&(address, deposed)));
        found.ok().map(|at| &self.objects[at])
    }

    pub fn output(&self, name: &str) -> Option<&Output> {
        self.outputs.binary_search_by(|output| output.name.as_str().cmp(name)).ok().map(|at| &self.outputs[at])
    }

    /// The attributes of an object, with its secrets in the clear.
    pub fn values(&self, object: &Object) -> Option<Value> {
        let raw = serde_json::from_slice(&self.text[object.values.clone()]).ok()?;
        Value::from_raw(raw, &Budget::for_input(object.values.len())).ok()
    }

    /// Names an object by its identity, or by its address if it has none. Stored plans hold such names, so later rules don't count.
    pub fn name_of(&self, object: &Object, key: &DigestKey) -> Digest {
        let values = self.values(object).unwrap_or_default();
        let rules = Rules::built_in_for_type(&object.type_name).up_to(FIRST_EDITION);
        let identity = rules.paths(Equivalence::Identity).filter_map(|path| values.at(&path).cloned());
        let mut name: Vec<_> = identity.filter(|part| !part.is_empty()).collect();
        name.push(Value::String(if name.is_empty() { &object.address } else { &object.type_name }.clone()));
        key.value(&Value::Array(name))
    }
}
