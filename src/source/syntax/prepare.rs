//! Rewrites code that Terraform accepts and `hcl-edit` refuses or misreads. Each line keeps its number.
//!
//! - Inside brackets a line break means nothing, but `hcl-edit` ends a part of a `for` at one. It becomes a comment.
//! - `hcl-edit` ends a heredoc at any line that starts with the marker. The marker gets a suffix.
//! - It drops carriage returns from a `<<-` heredoc. The suffix stands for the `-`, and `template` does the unindenting.

const MARKER: &str = "_planparity_end";
pub const INDENTED_MARKER: &str = "_planparity_end_indented";
/// `hcl-edit` compares each key of an object with all before it. This allows one of 14,000 lines.
const MOST_KEY_COMPARISONS: usize = 100_000_000;
const LINE_BREAK: &str = " /*\n*/";

#[derive(Clone, Copy, PartialEq)]
pub enum Inside<'a> {
    /// A file or a block.
    Items,
    /// With how many line breaks and commas there have been, each of which may end a key's value.
    Object(usize),
    Brackets,
    Quotes,
    Heredoc {
        marker: &'a str,
        suffix: &'static str,
    },
    /// A string of a JSON file, which has no quotes around it.
    BareTemplate,
}

struct Rewriter<'a> {
    rest: &'a str,
    written: String,
    open: Vec<Inside<'a>>,
    key_comparisons: usize,
}

/// `None` if the text holds the suffix itself, or an object that would take too long to parse.
pub fn prepare<'a>(text: &'a str, outermost: Inside<'a>) -> Option<String> {
    if text.contains(MARKER) {
        return None;
    }
    let mut rewriter =
        Rewriter { rest: text, written: String::with_capacity(text.len() + 64), open: Vec::new(), key_comparisons: 0 };
    while !rewriter.rest.is_empty() {
        match rewriter.open.last().copied().unwrap_or(outermost) {
            inside @ (Inside::Items | Inside::Object(_) | Inside::Brackets) => rewriter.code(inside),
            inside => rewriter.template(inside),
        }
    }
    (rewriter.key_comparisons <= MOST_KEY_COMPARISONS).then_some(rewriter.written)
}

impl<'a> Rewriter<'a> {
    fn skip(&mut self, length: usize) -> &'a str {
        let (skipped, rest) = self.rest.split_at(self.rest.ceil_char_boundary(length));
        self.rest = rest;
        skipped
    }

    fn copy(&mut self, length: usize) {
        let copied = self.skip(length);
        self.written.push_str(copied);
    }

    fn copy_until(&mut self, special: &[u8]) {
        self.copy(self.rest.bytes().position(|byte| special.contains(&byte)).unwrap_or(self.rest.len()));
    }

    fn enter(&mut self, length: usize, inside: Inside<'a>) {
        self.copy(length);
        self.open.push(inside);
    }

    fn leave(&mut self) {
        self.copy(1);
        self.open.pop();
    }

    fn code(&mut self, inside: Inside) {
        self.copy_until(b"\"#/<()[]{},\r\n");
        if let (Some(Inside::Object(keys)), [b',' | b'\n', ..]) = (self.open.last_mut(), self.rest.as_bytes()) {
            *keys += 1;
            self.key_comparisons += *keys;
        }
        match self.rest.as_bytes() {
            [b'#', ..] | [b'/', b'/', ..] => _ = self.skip(line_length(self.rest)),
            [b'/', b'*', ..] => self.copy(comment_length(self.rest)),
            [b'\r', b'\n', ..] => _ = self.skip(1),
            [b'\n', ..] if inside == Inside::Brackets => {
                self.skip(1);
                self.written.push_str(LINE_BREAK);
            }
            [b'"', ..] => self.enter(1, Inside::Quotes),
            [b'<', b'<', ..] => self.start_heredoc(),
            [b'(' | b'[', ..] => self.enter(1, Inside::Brackets),
            [b'{', ..] if starts_with_for(&self.rest[1..]) => self.enter(1, Inside::Brackets),
            [b'{', ..] if inside == Inside::Items && self.follows_name_or_label() => self.enter(1, Inside::Items),
            [b'{', ..] => self.enter(1, Inside::Object(0)),
            [b')' | b']' | b'}', ..] => self.leave(),
            _ => self.copy(1),
        }
    }

    fn follows_name_or_label(&self) -> bool {
        self.written.trim_end().ends_with(|last: char| last == '"' || last == '_' || last.is_alphanumeric())
    }

    fn template(&mut self, inside: Inside) {
        self.copy_until(b"\"\\$%\n");
        match (self.rest.as_bytes(), inside) {
            ([b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..], _) => self.copy(3),
            ([b'$' | b'%', b'{', ..], _) => self.enter(2, Inside::Brackets),
            ([b'\\', ..], Inside::Quotes) => self.copy(2),
            ([b'"', ..], Inside::Quotes) => self.leave(),
            ([b'\n', ..], Inside::Heredoc { .. }) => self.next_heredoc_line(),
            _ => self.copy(1),
        }
    }

    fn start_heredoc(&mut self) {
        let opening = self.skip(line_length(self.rest))[2..].trim_end_matches('\r');
        let (marker, suffix) = match opening.strip_prefix('-') {
            Some(marker) => (marker, INDENTED_MARKER),
            None => (opening, MARKER),
        };
        self.written.extend(["<<", marker, suffix]);
        self.open.push(Inside::Heredoc { marker, suffix });
        self.next_heredoc_line();
    }

    fn next_heredoc_line(&mut self) {
        self.copy(1);
        let length = line_length(self.rest);
        if let Some(&Inside::Heredoc { marker, suffix }) = self.open.last()
            && self.rest[..length].trim() == marker
        {
            self.skip(length);
            self.written.extend([marker, suffix]);
            self.open.pop();
        }
    }
}

fn line_length(text: &str) -> usize {
    text.find('\n').unwrap_or(text.len())
}

/// `text` starts with `/*`.
fn comment_length(text: &str) -> usize {
    text[2..].find("*/").map_or(text.len(), |end| end + 4)
}

/// Whether the next tokens are `for` and a name. A block may have an attribute that is called `for`.
fn starts_with_for(text: &str) -> bool {
    let Some(rest) = next_token(text).strip_prefix("for") else { return false };
    let name = next_token(rest);
    name.len() < rest.len() && name.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn next_token(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        text = match text.as_bytes() {
            [b'#', ..] | [b'/', b'/', ..] => &text[line_length(text)..],
            [b'/', b'*', ..] => &text[comment_length(text)..],
            _ => return text,
        };
    }
}

/// Puts parentheses around the key at `offset`. In Terraform the last of two equal keys wins, and `hcl-edit` refuses them.
pub fn disguise_key(text: &str, offset: usize) -> Option<String> {
    let (before, rest) = text.split_at_checked(offset)?;
    let (key, after) = rest.split_at(rest.find(['=', ':'])?);
    let is_name = !key.starts_with(|first: char| first.is_ascii_digit() || first == '-')
        && key.trim().chars().all(|it| it.is_alphanumeric() || it == '_' || it == '-');
    Some(if is_name { format!("{before}(\"{}\"){after}", key.trim()) } else { format!("{before}({key}){after}") })
}
