//! The values in a plan: JSON with exact numbers, plus unknown and secret leaves.

mod budget;
mod digest;
pub mod document;
mod parse;
mod path;
mod yaml;

pub use budget::Budget;
pub use digest::{Digest, DigestKey};
pub use parse::{MAX_DEPTH, ParseError};
pub use path::{Path, Segment, Step, key_bytes, segments, show_path, without_keys};

use serde::{Deserialize, Serialize};

/// An immutable string that is cheap to clone.
pub type Text = smol_str::SmolStr;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// Decimal text, so that no digit is rounded away.
    Number(Text),
    String(Text),
    Array(Vec<Value>),
    /// Sorted by key.
    Object(Vec<(Text, Value)>),
    /// Known only after the apply.
    Unknown,
    Secret(Box<Secret>),
}

/// What is kept of a secret scalar.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Secret {
    pub digest: Digest,
    /// Digests of the string as each kind of document that it parses as, so that document rules
    /// still apply once the text is gone.
    pub documents: Vec<(document::Format, Digest)>,
}

/// Looks a key up in a list that is sorted by key.
pub fn lookup<'a, T>(fields: &'a [(Text, T)], key: &str) -> Option<&'a T> {
    let at = fields.binary_search_by(|(name, _)| name.as_str().cmp(key)).ok()?;
    Some(&fields[at].1)
}

/// Each key that any of these values has, in order, with what each of them has there.
pub fn side_by_side<const N: usize>(values: [Option<&Value>; N]) -> impl Iterator<Item = (&Text, [Option<&Value>; N])> {
    let mut rest = values.map(|value| value.map_or(&[][..], Value::fields));
    std::iter::from_fn(move || {
        let key = rest.iter().filter_map(|fields| fields.first()).map(|(key, _)| key).min()?;
        let fields = rest.each_mut().map(|fields| {
            let ((_, field), later) = fields.split_first().filter(|(first, _)| first.0 == *key)?;
            *fields = later;
            Some(field)
        });
        Some((key, fields))
    })
}

impl Value {
    pub fn string(text: impl Into<Text>) -> Self {
        Self::String(text.into())
    }

    /// `1e3` and `1000.0` both become `1000`.
    pub fn number(text: &str) -> Self {
        Self::Number(parse::normal_number(text))
    }

    pub fn object(fields: impl IntoIterator<Item = (Text, Value)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Self::Object(fields)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The fields of an object; none for anything else.
    pub fn fields(&self) -> &[(Text, Value)] {
        match self {
            Self::Object(fields) => fields,
            _ => &[],
        }
    }

    /// The elements of an array; none for anything else.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::Array(items) => items,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        lookup(self.fields(), key)
    }

    pub fn child(&self, step: &Step) -> Option<&Value> {
        match step {
            Step::Key(key) => self.get(key),
            Step::Index(index) => self.items().get(*index),
        }
    }

    /// The value at `path`. Everything below an unknown is unknown.
    pub fn at(&self, path: &[Step]) -> Option<&Value> {
        path.iter().try_fold(self, |value, step| match value {
            Self::Unknown => Some(value),
            _ => value.child(step),
        })
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    /// Whether this is a non-empty array of objects, as nested blocks are.
    pub fn is_blocks(&self) -> bool {
        !self.items().is_empty() && self.items().iter().all(Self::is_object)
    }

    /// Null, `""`, `[]` or `{}`.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null => true,
            Self::String(text) => text.is_empty(),
            Self::Array(items) => items.is_empty(),
            Self::Object(fields) => fields.is_empty(),
            _ => false,
        }
    }

    /// Whether `test` holds for this value or for one inside it.
    pub fn any(&self, test: &impl Fn(&Value) -> bool) -> bool {
        test(self)
            || self.items().iter().any(|item| item.any(test))
            || self.fields().iter().any(|(_, field)| field.any(test))
    }

    pub fn has_unknown(&self) -> bool {
        self.any(&|value| matches!(value, Self::Unknown))
    }

    pub fn has_secret(&self) -> bool {
        self.any(&|value| matches!(value, Self::Secret(_)))
    }

    /// Calls `visit` with each leaf and its path, which extends `path`.
    pub fn leaves<'a>(&'a self, path: &mut Path, visit: &mut impl FnMut(&Path, &'a Value)) {
        match self {
            Self::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    path.push(Step::Index(index));
                    item.leaves(path, visit);
                    path.pop();
                }
            }
            Self::Object(fields) => {
                for (key, field) in fields {
                    path.push(Step::Key(key.clone()));
                    field.leaves(path, visit);
                    path.pop();
                }
            }
            leaf => visit(path, leaf),
        }
    }

    /// Calls `visit` with each direct child, while `path` leads to it.
    pub fn children_mut(&mut self, path: &mut Path, mut visit: impl FnMut(&mut Path, &mut Value)) {
        let mut enter = |step, child: &mut Value| {
            path.push(step);
            visit(path, child);
            path.pop();
        };
        match self {
            Self::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| enter(Step::Index(at), item)),
            Self::Object(fields) => fields.iter_mut().for_each(|(key, field)| enter(Step::Key(key.clone()), field)),
            _ => {}
        }
    }
}
