//! The report as plain text, complete without colour.

use std::fmt::{Display, Formatter, Result};

use super::values::printable;
use super::{Difference, Report, count, location};

const MAX_DIFFERENCES: usize = 50;
const MAX_TOLERATED: usize = 10;

impl Display for Difference {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "{} ({})", self.location(), self.kind.phrase())?;
        writeln!(out, "    approved: {}\n    current:  {}", self.approved_text, self.current_text)?;
        self.detail.iter().try_for_each(|line| writeln!(out, "    | {line}"))?;
        self.cause.iter().try_for_each(|cause| writeln!(out, "    Likely cause: {}", printable(cause)))
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "{} ({}): {}", self.outcome_word(), self.verdict, printable(&self.message))?;
        if let Some(authority) = &self.authority {
            writeln!(out, "Authority: {}", printable(&authority.to_string()))?;
        }
        // The number keeps a line from starting with a user's text, which a CI runner might obey.
        for (number, difference) in (1..).zip(self.differences.iter().take(MAX_DIFFERENCES)) {
            write!(out, "\n{number}. {difference}")?;
        }
        left_out(out, self.differences.len(), MAX_DIFFERENCES, self.left_out.differences)?;
        if !self.tolerated.is_empty() {
            writeln!(out, "\nTolerated {}:", count(self.tolerated_count(), "difference"))?;
        }
        for it in self.tolerated.iter().take(MAX_TOLERATED) {
            writeln!(out, "  - {} ({}: {})", location(&it.address, &it.path), it.rule, printable(&it.reason))?;
        }
        left_out(out, self.tolerated.len(), MAX_TOLERATED, self.left_out.tolerated)?;
        if let Some(spots) = self.blind_spots_line() {
            writeln!(out, "\nBlind spots, which no plan shows: {spots}")?;
        }
        if let Some(why) = &self.json_alone {
            writeln!(out, "\nCompared as JSON alone. {}", printable(why))?;
        }
        if let Some(remedy) = &self.remedy {
            writeln!(out, "\nNext: {}", printable(remedy))?;
        }
        if let Some(rule) = &self.suggested_rule {
            writeln!(out, "If this difference is always harmless, this rule in the policy allows it:\n")?;
            rule.lines().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
        }
        self.url.iter().try_for_each(|url| writeln!(out, "\nDetails: {}", printable(url)))
    }
}

fn left_out(out: &mut Formatter, listed: usize, shown: usize, unlisted: usize) -> Result {
    match (listed.saturating_sub(shown), unlisted) {
        (0, 0) => Ok(()),
        (more, 0) => writeln!(out, "  ... and {more} more, which the JSON report lists."),
        (more, _) => writeln!(out, "  ... and {} more, of which the JSON report lists {more}.", more + unlisted),
    }
}
