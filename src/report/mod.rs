//! Explains a verdict or a plan to people and programs. Pure: no I/O, no async.

pub mod changes;
mod detail;
pub mod markdown;
mod text;
pub mod values;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::decision::Authority;
use crate::ids::CheckId;
use crate::parity::{self, BlindSpot, Comparison, DifferenceKind, Shown, Tolerated, Verdict};
use crate::value::Value;

/// The answer of a check, and of `planparity diff`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// The check's id. Null from `planparity diff`.
    pub id: Option<CheckId>,
    pub allowed: bool,
    /// False in report mode, where the apply goes ahead whatever the verdict.
    pub enforced: bool,
    pub verdict: Verdict,
    /// Why the apply may go ahead. Null for a denial, and from `planparity diff`.
    pub authority: Option<Authority>,
    pub message: String,
    /// What to do next, after a denial.
    pub remedy: Option<String>,
    /// One narrow rule that would settle the mismatch, as TOML.
    pub suggested_rule: Option<String>,
    /// The check's page.
    pub url: Option<String>,
    pub differences: Vec<Difference>,
    pub tolerated: Vec<Tolerated>,
    pub blind_spots: Vec<BlindSpot>,
    /// Why the plans' code was not compared. Null if it was, or if it would have shown nothing more.
    #[serde(default)]
    pub json_alone: Option<String>,
    #[serde(default)]
    pub left_out: LeftOut,
}

/// How many more of each there are. The service lists 1,000, and `planparity diff` lists all.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LeftOut {
    pub differences: usize,
    pub tolerated: usize,
    pub blind_spots: usize,
}

const MOST_LISTED: usize = 1000;

/// Returns how many were cut.
fn cut<T>(list: &mut Vec<T>, most: usize) -> usize {
    let excess = list.len().saturating_sub(most);
    list.truncate(most);
    excess
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub address: String,
    pub path: String,
    pub kind: DifferenceKind,
    #[schema(value_type = Value)]
    pub approved: Box<RawValue>,
    #[schema(value_type = Value)]
    pub current: Box<RawValue>,
    /// Each side on one line, with both ends of an edit and invisible characters spelled out.
    pub approved_text: String,
    pub current_text: String,
    /// Where two long values differ. Lines start with `-` (approved), `+` (current) or a space.
    pub detail: Vec<String>,
    pub cause: Option<String>,
    /// Where the current code differs, as a path from the root module. Null unless the code was compared.
    #[serde(default)]
    pub file: Option<String>,
    #[serde(default)]
    pub line: Option<u32>,
}

impl Report {
    pub fn new(comparison: Comparison) -> Self {
        Self::listing(comparison, usize::MAX)
    }

    /// Of a size that the service can store and send for any plan.
    pub fn limited(comparison: Comparison) -> Self {
        Self::listing(comparison, MOST_LISTED)
    }

    fn listing(comparison: Comparison, most: usize) -> Self {
        let Comparison { verdict, mut differences, mut tolerated, mut blind_spots, json_alone, .. } = comparison;
        let message = match verdict {
            Verdict::Errored => "Planning failed, so this plan is incomplete.".to_owned(),
            Verdict::NoChanges => "The plan changes nothing.".to_owned(),
            Verdict::Match => "The plan does what was approved.".to_owned(),
            Verdict::Remainder => "The plan does the rest of what was approved. The other changes are done.".to_owned(),
            _ => format!("The plan differs from the approved one in {}.", count(differences.len(), "place")),
        };
        let remedy = match verdict {
            Verdict::Errored => Some("Fix the error that `plan` printed, and plan again."),
            Verdict::Mismatch => Some("Remove the cause and plan again, or have the current plan reviewed."),
            _ => None,
        };
        let left_out = LeftOut {
            differences: cut(&mut differences, most),
            tolerated: cut(&mut tolerated, most),
            blind_spots: cut(&mut blind_spots, most),
        };
        // A line diff costs more than the comparison, and nobody reads thousands.
        let explain = |(index, difference)| Difference::new(difference, index < detail::MAX_EXPLAINED);
        let differences = differences.into_iter().enumerate().map(explain).collect();
        Self {
            remedy: remedy.map(str::to_owned),
            differences,
            tolerated,
            blind_spots,
            json_alone,
            left_out,
            ..Self::plain(verdict, message)
        }
    }

    /// A verdict that no comparison explains.
    pub fn plain(verdict: Verdict, message: String) -> Self {
        Self {
            id: None,
            allowed: verdict.allows(),
            enforced: true,
            verdict,
            authority: None,
            message,
            remedy: None,
            suggested_rule: None,
            url: None,
            differences: Vec::new(),
            tolerated: Vec::new(),
            blind_spots: Vec::new(),
            json_alone: None,
            left_out: LeftOut::default(),
        }
    }

    pub fn difference_count(&self) -> usize {
        self.differences.len() + self.left_out.differences
    }

    pub fn tolerated_count(&self) -> usize {
        self.tolerated.len() + self.left_out.tolerated
    }

    pub fn blind_spot_count(&self) -> usize {
        self.blind_spots.len() + self.left_out.blind_spots
    }

    pub fn goes_ahead(&self) -> bool {
        self.allowed || !self.enforced
    }

    pub fn outcome_word(&self) -> &'static str {
        match (self.allowed, self.enforced) {
            (true, _) => "Allowed",
            (false, true) => "Denied",
            (false, false) => "Would be denied, but this stack is in report mode",
        }
    }

    /// The blind spots as one sentence.
    pub fn blind_spots_line(&self) -> Option<String> {
        let named: Vec<_> = self.blind_spots.iter().take(3).map(|spot| location(&spot.address, &spot.path)).collect();
        let more = match self.blind_spot_count() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (!named.is_empty()).then(|| format!("{}{more}", named.join(", ")))
    }
}

impl Difference {
    fn new(found: parity::Difference, explain: bool) -> Self {
        let values = found.values();
        let secret = values[0] == values[1] && values[0].is_some_and(Value::has_secret);
        let json = |shown: &Shown, value: Option<&Value>| match shown {
            Shown::Note(note) => values::json(&Value::string(note)),
            _ => values::json(value.unwrap_or(&Value::Null)),
        };
        let (current, current_text) = match secret {
            true => (values::json(&Value::string(values::SECRET_CHANGED)), values::SECRET_CHANGED.to_owned()),
            false => (json(&found.current, values[1]), side(&found.current)),
        };
        Self {
            approved: json(&found.approved, values[0]),
            approved_text: if secret { values::SECRET.to_owned() } else { side(&found.approved) },
            current,
            current_text,
            detail: if explain { detail::of(&found) } else { Vec::new() },
            address: found.address,
            path: found.path,
            kind: found.kind,
            cause: found.cause,
            file: found.file,
            line: found.line,
        }
    }

    pub fn location(&self) -> String {
        location(&self.address, &self.path)
    }
}

fn side(shown: &Shown) -> String {
    match shown {
        Shown::Nothing(note) => (*note).to_owned(),
        Shown::Note(note) => values::printable(note).into_owned(),
        Shown::Value(value) => values::brief(value.as_ref()),
        Shown::Edit { from, to } if from == to && !to.as_ref().is_some_and(Value::has_secret) => {
            format!("{} (unchanged)", values::brief(to.as_ref()))
        }
        Shown::Edit { from, to } => format!("{} -> {}", values::brief(from.as_ref()), values::brief(to.as_ref())),
    }
}

/// An address and a path, safe to print.
pub fn location(address: &str, path: &str) -> String {
    let separator = if path.is_empty() { "" } else { ": " };
    values::printable(&[address, separator, path].concat()).into_owned()
}

/// `1 place`, `2 places`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
