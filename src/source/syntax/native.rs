//! Reads HCL's own syntax.

use hcl_edit::expr::{Expression as Parsed, ForExpr, FuncCall, ObjectKey, Traversal, TraversalOperator};
use hcl_edit::structure::{self, Structure};
use hcl_edit::{Span, parser};

use super::prepare::{Inside, disguise_key, prepare};
use super::{
    Access, Body, Conditional, Content, Expression, Field, For, Item, Kind, Lines, SyntaxError, number_literal, string,
};
use crate::value::{Text, Value};

/// Each takes another pass over the file.
const MOST_REPEATED_KEYS: usize = 32;

pub fn parse(file: &Text, text: &str) -> Result<Body, SyntaxError> {
    let mut text = prepare(text, Inside::Items).ok_or(SyntaxError { line: 1 })?;
    let mut repeated_keys = 0;
    loop {
        let error = match parser::parse_body(&text) {
            Ok(body) => return Ok(Converter { lines: Lines::of(&text) }.body(file, &body)),
            Err(error) => error,
        };
        repeated_keys += 1;
        let may_retry = error.message().contains("redefined object key") && repeated_keys <= MOST_REPEATED_KEYS;
        let disguised = disguise_key(&text, error.location().offset()).filter(|_| may_retry);
        text = disguised.ok_or(SyntaxError { line: error.location().line() as u32 })?;
    }
}

pub fn expression(text: &str, line: u32) -> Result<Expression, SyntaxError> {
    let text = prepare(text.trim(), Inside::Brackets).ok_or(SyntaxError { line })?;
    let parsed = parser::parse_expr(&text).map_err(|_| SyntaxError { line })?;
    Ok(Converter { lines: Lines::all_on(line) }.expression(&parsed))
}

pub fn bare_template(text: &str, line: u32) -> Result<Expression, SyntaxError> {
    let text = prepare(text, Inside::BareTemplate).ok_or(SyntaxError { line })?;
    let parsed = parser::parse_template(&text).map_err(|_| SyntaxError { line })?;
    Ok(Converter { lines: Lines::all_on(line) }.quoted(&parsed, line))
}

pub(super) struct Converter {
    lines: Lines,
}

impl Converter {
    pub(super) fn line(&self, part: &impl Span) -> u32 {
        self.lines.at(part.span().map_or(0, |span| span.start))
    }

    fn body(&self, file: &Text, body: &structure::Body) -> Body {
        let item = |structure: &Structure| {
            let (name, content) = match structure {
                Structure::Attribute(it) => (&it.key, Content::Attribute(self.expression(&it.value))),
                Structure::Block(it) => {
                    let labels = it.labels.iter().map(|label| label.as_str().into()).collect();
                    (&it.ident, Content::Block { labels, body: self.body(file, &it.body) })
                }
            };
            Item { name: name.as_str().into(), file: file.clone(), line: self.line(name), content }
        };
        Body(body.iter().map(item).collect())
    }

    pub(super) fn expression(&self, parsed: &Parsed) -> Expression {
        let line = self.line(parsed);
        let operator = |name: &str, operands: &[&Parsed]| Kind::Call {
            name: name.into(),
            arguments: operands.iter().map(|operand| self.expression(operand)).collect(),
        };
        let kind = match parsed {
            Parsed::Parenthesis(inner) => return self.expression(inner.inner()),
            Parsed::StringTemplate(template) => return self.quoted(template, line),
            Parsed::HeredocTemplate(heredoc) => return self.heredoc(heredoc, line),
            Parsed::Null(_) => Kind::Literal(Value::Null),
            Parsed::Bool(flag) => Kind::Literal(Value::Bool(**flag)),
            Parsed::Number(number) => {
                // The parsed number is rounded to 64 bits.
                let written = number.as_repr().map_or_else(|| number.value().to_string(), |it| it.replace(' ', ""));
                number_literal(&written, line)
            }
            Parsed::String(text) => Kind::Literal(string(text)),
            Parsed::Variable(name) => Kind::Name(name.as_str().into()),
            Parsed::Array(items) => Kind::Tuple(items.iter().map(|item| self.expression(item)).collect()),
            Parsed::Object(fields) => {
                Kind::Object(fields.iter().map(|(key, value)| self.field(key, value.expr())).collect())
            }
            Parsed::Conditional(it) => Kind::Conditional(Box::new(Conditional {
                condition: self.expression(&it.cond_expr),
                then: self.expression(&it.true_expr),
                otherwise: self.expression(&it.false_expr),
            })),
            Parsed::FuncCall(call) => self.call(call),
            Parsed::Traversal(traversal) => self.traversal(traversal),
            Parsed::UnaryOp(it) => operator(it.operator.as_str(), &[&it.expr]),
            Parsed::BinaryOp(it) => operator(it.operator.as_str(), &[&it.lhs_expr, &it.rhs_expr]),
            Parsed::ForExpr(it) => self.for_expression(it),
        };
        Expression { line, kind }
    }

    fn field(&self, key: &ObjectKey, value: &Parsed) -> Field {
        let key = match key {
            ObjectKey::Ident(name) => Expression { line: self.line(name), kind: Kind::Literal(string(name)) },
            // As a key, `null` is a name like any other.
            ObjectKey::Expression(Parsed::Null(null)) => {
                Expression { line: self.line(null), kind: Kind::Literal(string("null")) }
            }
            ObjectKey::Expression(key) => self.expression(key),
        };
        Field { key, value: self.expression(value) }
    }

    fn call(&self, call: &FuncCall) -> Kind {
        let namespace = call.name.namespace.iter().flat_map(|part| [part.as_str(), "::"]);
        let expansion = if call.args.expand_final() { "..." } else { "" };
        let name: String = namespace.chain([call.name.name.as_str(), expansion]).collect();
        let arguments = call.args.iter().map(|argument| self.expression(argument)).collect();
        Kind::Call { name: name.strip_prefix("core::").unwrap_or(&name).into(), arguments }
    }

    fn traversal(&self, traversal: &Traversal) -> Kind {
        let start = self.expression(&traversal.expr);
        let literal = |value| Access::Key(Expression { line: start.line, kind: Kind::Literal(value) });
        let has_dot =
            |it: &TraversalOperator| matches!(it, TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_));
        let mut steps = Vec::new();
        for (at, operator) in traversal.operators.iter().enumerate() {
            let following = &traversal.operators[at + 1..];
            steps.push(match operator.value() {
                TraversalOperator::GetAttr(name) => literal(string(name)),
                TraversalOperator::LegacyIndex(index) => literal(Value::number(&index.value().to_string())),
                TraversalOperator::Index(key) => Access::Key(self.expression(key)),
                TraversalOperator::FullSplat(_) => Access::Splat(following.len()),
                TraversalOperator::AttrSplat(_) => Access::Splat(following.iter().take_while(|it| has_dot(it)).count()),
            });
        }
        Kind::Traversal { start: Box::new(start), steps }
    }

    fn for_expression(&self, parsed: &ForExpr) -> Kind {
        Kind::For(Box::new(For {
            key_name: parsed.intro.key_var.as_ref().map(|name| name.as_str().into()),
            value_name: parsed.intro.value_var.as_str().into(),
            collection: self.expression(&parsed.intro.collection_expr),
            key: parsed.key_expr.as_ref().map(|key| self.expression(key)),
            value: self.expression(&parsed.value_expr),
            is_grouped: parsed.grouping,
            condition: parsed.cond.as_ref().map(|condition| self.expression(&condition.expr)),
        }))
    }
}
