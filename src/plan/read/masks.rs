//! The masks that say which parts of a value are unknown or sensitive.

use std::rc::Rc;

use super::raw::Raw;
use super::{ReadError, Values};
use crate::plan::Marks;
use crate::value::{self, Budget, Path, Value};

pub struct Mask {
    /// Only what leads to a `true`. Anything else is null.
    tree: Value,
    pub marks: Marks,
    /// What each use takes from the budget.
    cost: usize,
    /// Each marked path holds its own copy of the keys that lead to it.
    key_bytes: usize,
}

impl Values<'_> {
    /// Most resources of a type have the same masks, so each text is parsed once.
    pub fn mask(&self, raw: Raw) -> Result<Rc<Mask>, ReadError> {
        let text = raw.map_or("", |raw| raw.get());
        if let Some(mask) = self.masks.borrow().get(text) {
            self.budget.spend(mask.cost)?;
            self.budget.copy(mask.key_bytes)?;
            return Ok(mask.clone());
        }
        let mask = Rc::new(Mask::new(self.parse(raw)?, &self.budget)?);
        self.masks.borrow_mut().insert(text.into(), mask.clone());
        Ok(mask)
    }
}

impl Mask {
    pub fn new(mut tree: Value, budget: &Budget) -> Result<Self, ReadError> {
        prune(&mut tree);
        let (mut cost, mut paths) = (0, Vec::new());
        tree.leaves(&mut Path::new(), &mut |path, leaf| cost += if *leaf == Value::Null { 1 } else { path.len() });
        budget.spend(cost)?;
        tree.leaves(&mut Path::new(), &mut |path, leaf| {
            paths.extend((*leaf == Value::Bool(true)).then(|| path.clone()))
        });
        let key_bytes = paths.iter().map(|path| value::key_bytes(path)).sum();
        budget.copy(key_bytes)?;
        Ok(Self { tree, marks: Marks::new(paths), cost, key_bytes })
    }

    /// Puts [`Value::Unknown`] wherever the mask is true.
    pub fn make_unknown(&self, value: &mut Value) {
        make_unknown(value, &self.tree);
    }
}

fn prune(mask: &mut Value) {
    mask.children_mut(&mut Path::new(), |_, child| prune(child));
    if let Value::Object(fields) = mask {
        fields.retain(|(_, field)| *field != Value::Null);
    }
    if *mask != Value::Bool(true) && mask.fields().is_empty() && mask.items().iter().all(|item| *item == Value::Null) {
        *mask = Value::Null;
    }
}

fn make_unknown(value: &mut Value, mask: &Value) {
    match (&mut *value, mask) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(masks)) => {
            let mut merged = Vec::with_capacity(fields.len() + masks.len());
            let mut known = std::mem::take(fields).into_iter().peekable();
            for (key, mask) in masks {
                merged.extend(std::iter::from_fn(|| known.next_if(|field| field.0 < *key)));
                let mut field = known.next_if(|field| field.0 == *key).unwrap_or_else(|| (key.clone(), Value::Null));
                make_unknown(&mut field.1, mask);
                merged.push(field);
            }
            merged.extend(known);
            *fields = merged;
        }
        (Value::Array(items), Value::Array(masks)) => {
            items.resize(items.len().max(masks.len()), Value::Null);
            items.iter_mut().zip(masks).for_each(|(item, mask)| make_unknown(item, mask));
        }
        (Value::Null, Value::Object(_) | Value::Array(_)) => {
            *value = if mask.is_object() { Value::Object(Vec::new()) } else { Value::Array(Vec::new()) };
            make_unknown(value, mask);
        }
        _ => *value = Value::Unknown,
    }
}
