//! The report as Markdown. Text from plans and people appears only inside code, or escaped, so no
//! mention, link or markup gets through.

use std::fmt::Write;

use super::values::{clip, printable};
use super::{Report, count, location};

/// GitHub refuses a comment or a check summary over 65,535 bytes.
pub const MAX_BYTES: usize = 60_000;

fn longer_than_any_run(text: &str, least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat((longest + 1).max(least))
}

/// A code span that is safe in a paragraph.
pub fn code(text: &str) -> String {
    let text = printable(&clip(text, 300)).into_owned();
    let ticks = longer_than_any_run(&text, 1);
    let pad = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A code span that is safe in a table, where a pipe would end the cell even inside code.
pub fn cell(text: &str) -> String {
    code(&text.replace('|', "\u{a6}"))
}

/// A fenced block. Its lines must be printable already.
pub fn block(language: &str, lines: &str) -> String {
    // A fence must outgrow every run of backticks, and long ones would break the size limit.
    let lines = lines.replace(&"`".repeat(8), "```````'");
    let fence = longer_than_any_run(&lines, 3);
    format!("{fence}{language}\n{}\n{fence}\n", lines.trim_end_matches('\n'))
}

/// A sentence that may name things: each word that could mean something to Markdown or GitHub
/// becomes code.
pub fn prose(sentence: &str) -> String {
    let word = |word: &str| {
        let core = word.trim_end_matches(['.', ',', ':', ';', ')']).trim_start_matches('(');
        let plain = core.chars().all(|it| it.is_alphanumeric() || it == '\'' || it == '-') && !core.starts_with("GH-");
        if plain { word.to_owned() } else { word.replacen(core, &code(core.trim_matches('`')), 1) }
    };
    printable(sentence).split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Joins as many parts as fit in `budget` bytes. Returns them, and how many there are.
pub fn fitting(parts: impl IntoIterator<Item = String>, budget: usize) -> (String, usize) {
    let (mut text, mut taken) = (String::new(), 0);
    for part in parts {
        if text.len() + part.len() > budget {
            break;
        }
        text.push_str(&part);
        taken += 1;
    }
    (text, taken)
}

impl Report {
    pub fn markdown(&self) -> String {
        let mut out = format!("### {} (`{}`)\n\n{}\n\n", self.outcome_word(), self.verdict, prose(&self.message));
        if let Some(authority) = &self.authority {
            let _ = write!(out, "Authority: {}\n\n", code(&authority.to_string()));
        }
        out.push_str(&self.markdown_differences(MAX_BYTES * 2 / 3));
        if !self.tolerated.is_empty() {
            let line = |it: &crate::parity::Tolerated| {
                format!("{} ({}: {})\n", location(&it.address, &it.path), it.rule, printable(&it.reason))
            };
            let (lines, shown) = fitting(self.tolerated.iter().map(line), MAX_BYTES / 10);
            let title = count(self.tolerated_count(), "tolerated difference");
            let more = if shown < self.tolerated_count() { format!(", {shown} shown") } else { String::new() };
            let _ =
                write!(out, "<details><summary>{title}{more}</summary>\n\n{}\n</details>\n\n", block("text", &lines));
        }
        if let Some(spots) = self.blind_spots_line() {
            let _ = write!(out, "Blind spots, which no plan shows: {}\n\n", code(&spots));
        }
        if let Some(why) = &self.json_alone {
            let _ = write!(out, "Compared as JSON alone. {}\n\n", prose(why));
        }
        if let Some(remedy) = &self.remedy {
            let _ = write!(out, "**Next:** {}\n\n", prose(remedy));
        }
        out.push_str(&self.markdown_rule());
        if let Some(url) = &self.url {
            let _ = writeln!(out, "[Details](<{url}>)");
        }
        out
    }

    pub fn markdown_differences(&self, budget: usize) -> String {
        let part = |difference: &super::Difference| {
            let mut lines =
                format!("- approved: {}\n+ current:  {}\n", difference.approved_text, difference.current_text);
            if !difference.detail.is_empty() {
                lines = format!("{lines}\n{}", difference.detail.join("\n"));
            }
            let cause = difference.cause.as_ref().map(|cause| format!("Likely cause: {}\n", prose(cause)));
            let heading = format!("{}: {}", code(&difference.location()), difference.kind.phrase());
            format!("{heading}\n\n{}{}\n", block("diff", &lines), cause.unwrap_or_default())
        };
        let (mut text, shown) = fitting(self.differences.iter().map(part), budget);
        if shown < self.difference_count() {
            let _ =
                write!(text, "{} left out for size.\n\n", count(self.difference_count() - shown, "more difference"));
        }
        text
    }

    pub fn markdown_rule(&self) -> String {
        let Some(rule) = self.suggested_rule.as_ref().filter(|rule| rule.len() < 2000) else { return String::new() };
        let lines: Vec<_> = rule.lines().map(printable).collect();
        format!(
            "If this difference is always harmless, this rule in the policy allows it:\n\n{}\n",
            block("toml", &lines.join("\n"))
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_code() {
        assert_eq!(code("a``b\n@x"), "``` a``b\\n@x ```");
        assert_eq!(block("diff", "```\n"), "````diff\n```\n````\n");
        assert_eq!(
            prose("Ask @org/team, see #12 (http://x.test) <b>now."),
            "Ask `@org/team`, see `#12` (`http://x.test`) `<b>now`."
        );
    }
}
