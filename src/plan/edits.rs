//! The leaves that an update changes.

use crate::value::{Path, Step, Value, all_keys};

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
    collect(Some(before), Some(after), &mut Path::new(), &mut found);
    found
}

fn collect<'a>(before: Option<&'a Value>, after: Option<&'a Value>, path: &mut Path, found: &mut Vec<Edit<'a>>) {
    let (old, new, steps): (_, _, Vec<Step>) = match (before, after) {
        _ if before == after => return,
        (Some(old @ Value::Object(_)), Some(new @ Value::Object(_))) => {
            (old, new, all_keys(&[before, after]).into_iter().cloned().map(Step::Key).collect())
        }
        (Some(old), Some(new)) if walks_elementwise(old, new) => {
            (old, new, (0..old.items().len()).map(Step::Index).collect())
        }
        _ => return found.push(Edit { path: path.clone(), before, after }),
    };
    for step in steps {
        let (before, after) = (old.child(&step), new.child(&step));
        path.push(step);
        collect(before, after, path, found);
        path.pop();
    }
}
