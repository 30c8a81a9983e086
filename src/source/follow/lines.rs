//! A short digest of each line that was followed. Forms don't keep references, so only these show where one was changed.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::plan::{FileLines, Line};
use crate::source::syntax::{Access, Expression, Item, Kind};
use crate::value::{DigestKey, Text, Value};

#[derive(Default)]
pub struct Lines {
    seen: HashSet<*const Item>,
    /// The names and literals on each line of each file.
    words: BTreeMap<Text, BTreeMap<u32, Vec<u8>>>,
}

impl Lines {
    pub fn add(&mut self, item: &Item) {
        if let Some(expression) = item.expression().filter(|_| self.seen.insert(item)) {
            let lines = self.words.entry(item.file.clone()).or_default();
            lines.entry(item.line).or_default().extend(item.name.as_bytes());
            add_words(expression, lines);
        }
    }

    pub fn digests(&self) -> Vec<FileLines> {
        let key = DigestKey::public();
        let line = |(number, words): (&u32, &Vec<u8>)| Line::new(*number, key.bytes(words));
        let file = |(name, lines): (&Text, &BTreeMap<_, _>)| FileLines {
            file: name.clone(),
            lines: lines.iter().map(line).collect(),
        };
        self.words.iter().map(file).collect()
    }
}

fn add_words(expression: &Expression, lines: &mut BTreeMap<u32, Vec<u8>>) {
    let mut unvisited = vec![expression];
    while let Some(Expression { line, kind }) = unvisited.pop() {
        let mut add = |word: &str| lines.entry(*line).or_default().extend([word.as_bytes(), b" "].concat());
        match kind {
            Kind::Name(word) | Kind::Literal(Value::String(word) | Value::Number(word)) => add(word),
            Kind::Literal(Value::Bool(flag)) => add(&flag.to_string()),
            Kind::Literal(_) => add("null"),
            Kind::Template(parts) | Kind::Tuple(parts) => unvisited.extend(parts),
            Kind::Object(fields) => unvisited.extend(fields.iter().flat_map(|field| [&field.key, &field.value])),
            Kind::Traversal { start, steps } => {
                unvisited.push(start);
                unvisited
                    .extend(steps.iter().filter_map(|step| if let Access::Key(key) = step { Some(key) } else { None }));
            }
            Kind::Call { name, arguments } => {
                add(name);
                unvisited.extend(arguments);
            }
            Kind::Conditional(it) => unvisited.extend([&it.condition, &it.then, &it.otherwise]),
            Kind::For(it) => {
                unvisited.extend([&it.collection, &it.value].into_iter().chain(&it.key).chain(&it.condition))
            }
        }
    }
}
