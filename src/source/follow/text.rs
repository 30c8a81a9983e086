//! Templates. Constant text is joined, so it doesn't count where its pieces were written.

use super::Follower;
use super::graph::{Id, MISSING, Node};
use crate::source::syntax::string;

/// Past these, a part stays as it is. Otherwise a chain of locals would cost the square of its length.
const MOST_INLINED_PARTS: usize = 64;
const LONGEST_INLINED_TEXT: usize = 16 << 10;
/// How many bytes can be copied in the time of one step.
const BYTES_PER_STEP: usize = 128;

impl Follower<'_> {
    pub(super) fn template(&mut self, written: &[Id]) -> Id {
        let mut flat = Vec::new();
        for part in written {
            match self.graph.node(*part) {
                Node::Missing => return MISSING,
                Node::Template(inner) if inner.len() <= MOST_INLINED_PARTS => flat.extend(inner.iter()),
                _ => flat.push(*part),
            }
        }
        self.spend(flat.len());

        let is_text = |id: &Id| self.graph.plain_text(*id).is_some_and(|text| text.len() <= LONGEST_INLINED_TEXT);
        let runs: Vec<_> = flat.chunk_by(|a, b| is_text(a) && is_text(b)).map(|run| (is_text(&run[0]), run)).collect();
        let is_constant = runs.iter().all(|(is_text, _)| *is_text);
        let mut parts = Vec::new();
        for (is_text, run) in runs {
            let part = if is_text { self.join(run) } else { run[0] };
            if is_constant || !is_text || !self.graph.is_empty(part) {
                parts.push(part);
            }
        }
        match parts[..] {
            [] => self.graph.string(""),
            [only] if is_constant => only,
            _ => self.graph.add(Node::Template(parts.into())),
        }
    }

    fn join(&mut self, pieces: &[Id]) -> Id {
        if let [only] = pieces
            && self.graph.plain(*only).is_some_and(|value| value.as_str().is_some())
        {
            return *only;
        }
        let text: String = pieces.iter().filter_map(|piece| self.graph.plain_text(*piece)).map(String::from).collect();
        self.spend(text.len() / BYTES_PER_STEP);
        self.graph.add(Node::Joined { text: string(&text), pieces: pieces.into() })
    }
}
