//! Says where two forms differ. It shows no code, which may be a secret.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::findings::{Difference, Shown};
use super::forms::{Codes, FormPair};
use super::names::{first_few, shown_address};
use super::sources::CODE_CHANGED;
use crate::plan::{Code, FileLines, FormId, Place, Shape};

/// Past this, the lines that are left count as one change.
const LONGEST_SEARCH: Duration = Duration::from_millis(200);

/// A line of the current code.
#[derive(Clone)]
pub struct Location {
    file: String,
    line: u32,
}

/// One side of a difference.
pub struct Description<'a> {
    /// The attribute or the file that it reads.
    reads: Option<String>,
    place: &'a Place,
}

impl<'a> Description<'a> {
    pub fn of(code: &'a Code, id: FormId) -> Self {
        let reads = match &code.form(id).shape {
            Shape::Attribute { instance, path, .. } => Some(shown_address(&format!("{instance}{path}"))),
            Shape::File { name, .. } if !name.is_empty() => Some(format!("the file {}", shown_address(name))),
            _ => None,
        };
        Self { reads, place: code.place(id) }
    }

    pub fn shown(&self) -> Shown {
        let source = match (&self.reads, self.place) {
            (Some(reads), _) => reads.clone(),
            (None, Place::Code { name, file, line }) => {
                format!("{} in {}:{line}", shown_address(name), shown_address(file))
            }
            (None, Place::RootVariable(name)) => format!("var.{}", shown_address(name)),
            (None, Place::Nowhere) => return Shown::Nothing("(not set)"),
        };
        Shown::Note(format!("(not shown, from {source})"))
    }

    /// Makes this the current side of the difference.
    pub fn as_current(&self, difference: Difference) -> Difference {
        let location = match self.place {
            Place::Code { file, line, .. } => Some(Location { file: shown_address(file), line: *line }),
            Place::RootVariable(_) | Place::Nowhere => None,
        };
        located(Difference { current: self.shown(), ..difference }, location)
    }
}

fn located(difference: Difference, location: Option<Location>) -> Difference {
    let (file, line) = location.map(|it| (it.file, it.line)).unzip();
    Difference { file, line, ..difference }
}

impl Codes<'_> {
    pub fn explain(&self, pair: FormPair, difference: Difference) -> Difference {
        let approved = Description::of(self.approved, pair.approved);
        let current = Description::of(self.current, pair.current);
        let difference = Difference { approved: approved.shown(), ..current.as_current(difference) };
        let shapes = (&self.approved.form(pair.approved).shape, &self.current.form(pair.current).shape);
        let cause = match (shapes, approved.place, current.place) {
            ((Shape::File { content: Some(_), .. }, Shape::File { name, content: None }), ..) => {
                format!("The file {} is not in this checkout.", shown_address(name))
            }
            ((Shape::File { content: None, .. } | Shape::NamedFiles, Shape::File { name, content: Some(_) }), ..) => {
                format!("The file {} was not there at review.", shown_address(name))
            }
            ((_, Shape::File { name, .. }), ..) if !name.is_empty() => {
                format!("The file {} differs.", shown_address(name))
            }
            ((Shape::File { name, .. }, _), ..) if !name.is_empty() => {
                format!("The file {} is gone.", shown_address(name))
            }
            ((Shape::Attribute { .. }, Shape::Attribute { .. }), ..) if approved.reads == current.reads => {
                format!("The value of {} changed.", current.reads.unwrap_or_default())
            }
            (_, Place::RootVariable(then), Place::RootVariable(now)) if then == now => {
                format!("The variable {} differs.", shown_address(now))
            }
            (_, _, Place::Code { name, file, line }) if self.is_changed(file, *line) => {
                format!("{} changed after the review, in {}:{line}.", shown_address(name), shown_address(file))
            }
            _ => return self.with_changed_lines(difference),
        };
        Difference { cause: Some(cause), ..difference }
    }

    /// For a difference that comes from a reference or a condition, which may stand anywhere on the way.
    fn with_changed_lines(&self, difference: Difference) -> Difference {
        let changed = self.changed_lines();
        let names = changed.iter().map(|it| format!("{}:{}", it.file, it.line));
        let cause = match changed {
            [] => "A variable, the workspace or a file selects another value, or a line was removed.".to_owned(),
            _ => format!("{CODE_CHANGED} See {}.", first_few(names)),
        };
        let difference = Difference { cause: Some(cause), ..difference };
        if let [only] = changed { located(difference, Some(only.clone())) } else { difference }
    }

    fn is_changed(&self, file: &str, line: u32) -> bool {
        self.changed_lines().binary_search_by(|it| (it.file.as_str(), it.line).cmp(&(file, line))).is_ok()
    }

    /// Sorted. An edit makes other lines be followed too, so lines that are merely new count only if none was edited.
    fn changed_lines(&self) -> &[Location] {
        self.changed_lines.get_or_init(|| {
            let deadline = Some(Instant::now() + LONGEST_SEARCH);
            let digests = |file: &FileLines| file.lines.iter().map(|line| line.digest).collect::<Vec<_>>();
            let mut replaced = Vec::new();
            let mut added = Vec::new();
            for current in &self.current.lines {
                let approved = self.approved.lines.binary_search_by(|it| it.file.cmp(&current.file));
                let approved = approved.map_or(Vec::new(), |at| digests(&self.approved.lines[at]));
                for change in capture_diff_slices_deadline(Algorithm::Myers, &approved, &digests(current), deadline) {
                    let lines = current.lines[change.new_range()].iter();
                    let locations =
                        lines.map(|line| Location { file: shown_address(&current.file), line: line.number });
                    match change.tag() {
                        DiffTag::Replace => replaced.extend(locations),
                        DiffTag::Insert => added.extend(locations),
                        DiffTag::Equal | DiffTag::Delete => {}
                    }
                }
            }
            if replaced.is_empty() { added } else { replaced }
        })
    }
}
