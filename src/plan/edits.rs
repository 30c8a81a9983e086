//! The leaves that an update changes.

use crate::value::{Path, Step, Value, side_by_side};

pub struct Edit<'a> {
    pub path: Path,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
}

/// Arrays of objects with equal lengths are walked element by element. Any other array is one value.
pub fn walks_elementwise(before: &Value, after: &Value) -> bool {
    before.is_blocks() && after.is_blocks() && before.items().len() == after.items().len()
}

pub fn edits<'a>(before: &'a Value, after: &'a Value) -> Vec<Edit<'a>> {
    let mut found = Vec::new();
    every_edit(before, after, |edit| {
        found.push(edit);
        true
    });
    found
}

/// Whether `test` holds for each edit. It stops at the first for which it doesn't.
pub fn every_edit<'a>(before: &'a Value, after: &'a Value, mut test: impl FnMut(Edit<'a>) -> bool) -> bool {
    before == after || every_below(Some(before), Some(after), &mut Path::new(), &mut test)
}

/// `before` and `after` differ.
fn every_below<'a>(
    before: Option<&'a Value>,
    after: Option<&'a Value>,
    path: &mut Path,
    test: &mut impl FnMut(Edit<'a>) -> bool,
) -> bool {
    let mut enter = |step, before, after| {
        path.push(step);
        let holds = every_below(before, after, path, test);
        path.pop();
        holds
    };
    match (before, after) {
        (Some(Value::Object(_)), Some(Value::Object(_))) => {
            side_by_side([before, after]).all(|(key, [old, new])| old == new || enter(Step::Key(key.clone()), old, new))
        }
        (Some(old), Some(new)) if walks_elementwise(old, new) => {
            let mut pairs = old.items().iter().zip(new.items()).enumerate();
            pairs.all(|(index, (old, new))| old == new || enter(Step::Index(index), Some(old), Some(new)))
        }
        _ => test(Edit { path: path.clone(), before, after }),
    }
}
