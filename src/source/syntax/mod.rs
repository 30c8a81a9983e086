//! The code of one file, in a form that is the same for HCL and for its JSON syntax.

mod json;
mod native;
mod prepare;
mod template;

use unicode_normalization::UnicodeNormalization;

use crate::value::{Text, Value};

/// The line at which a file stops making sense. The parser's message is left out: it may quote a secret.
#[derive(Debug)]
pub struct SyntaxError {
    pub line: u32,
}

/// The attributes and blocks of a file or a block, in order.
#[derive(Clone, Debug, Default)]
pub struct Body(pub Vec<Item>);

#[derive(Clone, Debug)]
pub struct Item {
    pub name: Text,
    pub file: Text,
    pub line: u32,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Attribute(Expression),
    Block { labels: Vec<Text>, body: Body },
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub line: u32,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Literal(Value),
    Name(Text),
    Template(Vec<Expression>),
    Tuple(Vec<Expression>),
    Object(Vec<Field>),
    Traversal {
        start: Box<Expression>,
        steps: Vec<Access>,
    },
    /// A function or an operator. A function whose last argument is expanded has `...` after its name.
    Call {
        name: Text,
        arguments: Vec<Expression>,
    },
    Conditional(Box<Conditional>),
    For(Box<For>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub key: Expression,
    pub value: Expression,
}

#[derive(Clone, Debug)]
pub enum Access {
    /// `.name`, `.0` or `[key]`.
    Key(Expression),
    /// Applies this many of the following steps to each element.
    Splat(usize),
}

#[derive(Clone, Debug)]
pub struct Conditional {
    pub condition: Expression,
    pub then: Expression,
    pub otherwise: Expression,
}

#[derive(Clone, Debug)]
pub struct For {
    pub key_name: Option<Text>,
    pub value_name: Text,
    pub collection: Expression,
    /// Set if it makes an object.
    pub key: Option<Expression>,
    pub value: Expression,
    pub is_grouped: bool,
    pub condition: Option<Expression>,
}

/// Enough for the 64 levels that the parsers accept, in a debug build too.
const PARSER_STACK: usize = 8 << 20;

/// A new stack takes a while to make, so work that parses many files asks for it once.
pub fn with_parser_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(PARSER_STACK / 2, PARSER_STACK, work)
}

pub fn parse(file: &Text, bytes: &[u8]) -> Result<Body, SyntaxError> {
    // The tools accept bytes that are not UTF-8 only in comments.
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    let parse = if file.ends_with(".json") { json::parse } else { native::parse };
    with_parser_stack(|| parse(file, &text))
}

/// A string as Terraform holds it, with accents composed.
pub fn string(text: &str) -> Value {
    if text.is_ascii() { Value::string(text) } else { Value::string(text.nfc().collect::<String>()) }
}

fn number_literal(written: &str, line: u32) -> Kind {
    let (sign, digits) = written.strip_prefix('-').map_or(("", written), |digits| ("-", digits));
    let significant = digits.trim_start_matches('0');
    let zero = if significant.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "0" };
    let number = Value::number(&format!("{sign}{zero}{significant}"));
    if sign.is_empty() || number != Value::number("0") {
        return Kind::Literal(number);
    }
    // Terraform writes this one as "-0".
    Kind::Call { name: "-".into(), arguments: vec![Expression { line, kind: Kind::Literal(number) }] }
}

impl Body {
    pub fn attribute(&self, name: &str) -> Option<&Item> {
        self.0.iter().find(|item| item.name == name && item.expression().is_some())
    }

    pub fn expression(&self, name: &str) -> Option<&Expression> {
        self.attribute(name)?.expression()
    }

    pub fn blocks<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Item> {
        self.0.iter().filter(move |item| item.name == name && item.body().is_some())
    }

    /// A setting such as `nullable = false`.
    pub fn flag(&self, name: &str) -> Option<bool> {
        match &self.expression(name)?.kind {
            Kind::Literal(Value::Bool(flag)) => Some(*flag),
            Kind::Literal(Value::String(text)) => Some(text == "true" || text == "1"),
            _ => None,
        }
    }

    /// A setting such as `when = destroy`, with or without quotes.
    pub fn word(&self, name: &str) -> Option<&Text> {
        self.expression(name)?.word()
    }
}

impl Item {
    pub fn expression(&self) -> Option<&Expression> {
        match &self.content {
            Content::Attribute(expression) => Some(expression),
            Content::Block { .. } => None,
        }
    }

    pub fn body(&self) -> Option<&Body> {
        match &self.content {
            Content::Attribute(_) => None,
            Content::Block { body, .. } => Some(body),
        }
    }

    pub fn label(&self) -> Option<&Text> {
        match &self.content {
            Content::Attribute(_) => None,
            Content::Block { labels, .. } => labels.first(),
        }
    }

    /// The argument that it sets. For a `dynamic` block, that is its label.
    pub fn argument(&self) -> &Text {
        self.label().filter(|_| self.name == "dynamic").unwrap_or(&self.name)
    }
}

impl Expression {
    pub fn word(&self) -> Option<&Text> {
        match &self.kind {
            Kind::Name(word) | Kind::Literal(Value::String(word)) => Some(word),
            _ => None,
        }
    }

    /// For settings that name something, such as `provider` and `type`. JSON, and old HCL, put those in quotes.
    pub fn unquoted(&self) -> Option<Self> {
        match &self.kind {
            Kind::Literal(Value::String(text)) => with_parser_stack(|| native::expression(text, self.line).ok()),
            _ => Some(self.clone()),
        }
    }
}

/// Finds the line of an offset.
struct Lines {
    first: u32,
    breaks: Vec<usize>,
}

impl Lines {
    fn of(text: &str) -> Self {
        Self { first: 1, breaks: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    /// For text inside a JSON string.
    fn all_on(line: u32) -> Self {
        Self { first: line, breaks: Vec::new() }
    }

    fn at(&self, offset: usize) -> u32 {
        self.first + self.breaks.partition_point(|at| *at < offset) as u32
    }
}
