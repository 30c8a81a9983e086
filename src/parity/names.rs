//! Addresses and paths as findings show them: without secrets, and bounded in length.
//!
//! Each finding repeats its address and path, so one long key could otherwise fill memory. A name
//! that is shortened ends in a hash of the whole, which keeps different names apart.

use std::hash::{BuildHasher, Hash};

use crate::plan::{Marks, is_token, without_tokens};
use crate::value::{Step, key_bytes, show_path};

/// The longest address or path that is shown whole, in bytes.
const MAX_WHOLE: usize = 512;
/// How much is kept of each end of a longer one.
const KEPT_BYTES: usize = 100;
const KEPT_STEPS: usize = 2;

/// Also for a reference, or the name of a variable.
pub fn shown_address(address: &str) -> String {
    let shown = without_tokens(address);
    if shown.len() <= MAX_WHOLE { shown.into_owned() } else { marked_as_shortened(&ends_of(&shown), address) }
}

pub fn shown_path(path: &[Step]) -> String {
    if key_bytes(path) <= MAX_WHOLE {
        return show_path(path);
    }
    let show = |steps: &[Step]| {
        let shorten = |step: &Step| match step {
            Step::Key(key) => Step::Key(ends_of(key).into()),
            Step::Index(_) => step.clone(),
        };
        show_path(&steps.iter().map(shorten).collect::<Vec<_>>())
    };
    let shown = if path.len() <= 2 * KEPT_STEPS {
        show(path)
    } else {
        format!("{}…{}", show(&path[..KEPT_STEPS]), show(&path[path.len() - KEPT_STEPS..]))
    };
    marked_as_shortened(&shown, path)
}

/// How many steps of a path may be shown. It stops at a marked node, and before a secret key.
pub fn visible_length(path: &[Step], marks: &Marks) -> usize {
    let secret_key = path.iter().position(|step| matches!(step, Step::Key(key) if is_token(key)));
    secret_key.into_iter().chain(marks.depth_in(path)).min().unwrap_or(path.len())
}

pub fn visible_path(path: &[Step], marks: &Marks) -> String {
    shown_path(&path[..visible_length(path, marks)])
}

/// `a, b, c, d, e and 7 more`.
pub fn first_few(names: impl ExactSizeIterator<Item = impl AsRef<str>>) -> String {
    let total = names.len();
    let count = if total > 6 { 5 } else { total };
    let listed = names.take(count).map(|name| shown_address(name.as_ref())).collect::<Vec<_>>().join(", ");
    if count < total { format!("{listed} and {} more", total - count) } else { listed }
}

fn ends_of(text: &str) -> String {
    if text.len() <= 2 * KEPT_BYTES {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(KEPT_BYTES)];
    let end = &text[text.ceil_char_boundary(text.len() - KEPT_BYTES)..];
    format!("{start}…{end}")
}

fn marked_as_shortened(shown: &str, whole: impl Hash) -> String {
    format!("{shown} (shortened, {:016x})", foldhash::quality::FixedState::default().hash_one(whole))
}
