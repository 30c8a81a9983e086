//! Reads quoted templates and heredocs.

use hcl_edit::template::{Directive, Element, ForDirective, HeredocTemplate, IfDirective, Strip, Template};

use super::native::Converter;
use super::prepare::INDENTED_MARKER;
use super::{Conditional, Expression, For, Kind, string};

/// What becomes of a template's own text.
#[derive(Clone, Copy, PartialEq)]
enum Text {
    Final,
    /// Terraform trims it, and doesn't trim the same text where it is interpolated. So the two are never joined.
    ToBeTrimmed,
}

impl Text {
    fn of(template: &Template) -> Self {
        if has_strip_marker(template) { Self::ToBeTrimmed } else { Self::Final }
    }
}

fn has_strip_marker(template: &Template) -> bool {
    template.iter().any(|element| match element {
        Element::Literal(_) => false,
        Element::Interpolation(it) => it.strip != Strip::None,
        Element::Directive(directive) => match &**directive {
            Directive::If(it) => {
                let in_else =
                    it.else_expr.as_ref().is_some_and(|it| it.strip != Strip::None || has_strip_marker(&it.template));
                in_else
                    || [it.if_expr.strip, it.endif_expr.strip] != [Strip::None; 2]
                    || has_strip_marker(&it.if_expr.template)
            }
            Directive::For(it) => {
                [it.for_expr.strip, it.endfor_expr.strip] != [Strip::None; 2] || has_strip_marker(&it.for_expr.template)
            }
        },
    })
}

impl Converter {
    pub(super) fn quoted(&self, template: &Template, line: u32) -> Expression {
        match template.as_single_element() {
            // `"${x}"` is x itself, whatever its type.
            Some(Element::Interpolation(only)) => self.expression(&only.expr),
            Some(Element::Literal(text)) => Expression { line, kind: Kind::Literal(string(text)) },
            _ => self.template(template, line, Text::of(template)),
        }
    }

    pub(super) fn heredoc(&self, heredoc: &HeredocTemplate, line: u32) -> Expression {
        if !heredoc.delimiter.ends_with(INDENTED_MARKER) {
            return self.template(&heredoc.template, line, Text::of(&heredoc.template));
        }
        match unindented(&heredoc.template) {
            Some(template) => self.template(&template, line, Text::Final),
            None => operation("<<-", self.template(&heredoc.template, line, Text::ToBeTrimmed)),
        }
    }

    fn template(&self, template: &Template, line: u32, literals: Text) -> Expression {
        let mut parts = Vec::new();
        for element in template.iter() {
            let first_line = self.line(element).max(line);
            match element {
                // One part for each line of a heredoc, so that a report can name the line that changed.
                Element::Literal(text) => {
                    let is_on_one_line = self.line(element) == line;
                    for (index, piece) in (0..).zip(text.split_inclusive('\n')) {
                        let line = if is_on_one_line { line } else { first_line + index };
                        let literal = Expression { line, kind: Kind::Literal(string(piece)) };
                        parts.push(if literals == Text::Final { literal } else { operation("trimmed", literal) });
                    }
                }
                Element::Interpolation(it) => parts.push(stripped(&[it.strip], self.expression(&it.expr))),
                Element::Directive(directive) => parts.push(match &**directive {
                    Directive::If(it) => self.if_directive(it, first_line, literals),
                    Directive::For(it) => self.for_directive(it, first_line, literals),
                }),
            }
        }
        Expression { line, kind: Kind::Template(parts) }
    }

    fn if_directive(&self, directive: &IfDirective, line: u32, literals: Text) -> Expression {
        let otherwise = directive.else_expr.as_ref();
        let conditional = Conditional {
            condition: self.expression(&directive.if_expr.cond_expr),
            then: self.template(&directive.if_expr.template, line, literals),
            otherwise: self.template(otherwise.map_or(&Template::new(), |it| &it.template), line, literals),
        };
        let strips =
            [directive.if_expr.strip, otherwise.map_or(Strip::None, |it| it.strip), directive.endif_expr.strip];
        stripped(&strips, Expression { line, kind: Kind::Conditional(Box::new(conditional)) })
    }

    fn for_directive(&self, directive: &ForDirective, line: u32, literals: Text) -> Expression {
        let start = &directive.for_expr;
        let each = For {
            key_name: start.key_var.as_ref().map(|name| name.as_str().into()),
            value_name: start.value_var.as_str().into(),
            collection: self.expression(&start.collection_expr),
            key: None,
            value: self.template(&start.template, line, literals),
            is_grouped: false,
            condition: None,
        };
        let joined = operation("%{for}", Expression { line, kind: Kind::For(Box::new(each)) });
        stripped(&[start.strip, directive.endfor_expr.strip], joined)
    }
}

fn operation(name: &str, operand: Expression) -> Expression {
    Expression { line: operand.line, kind: Kind::Call { name: name.into(), arguments: vec![operand] } }
}

/// Strip markers are compared, not carried out.
fn stripped(markers: &[Strip], expression: Expression) -> Expression {
    if markers.iter().all(|marker| *marker == Strip::None) {
        return expression;
    }
    let sign = |is_set| if is_set { '~' } else { '_' };
    let name: String = markers.iter().flat_map(|it| [sign(it.strip_start()), sign(it.strip_end())]).collect();
    operation(&name, expression)
}

/// Removes the indent that all lines share. `None` with directives or strip markers, which change what counts as a line.
fn unindented(template: &Template) -> Option<Template> {
    let is_blank = |line: &str| line.ends_with('\n') && line.trim().is_empty();
    let mut indent = usize::MAX;
    let mut starts_line = true;
    for element in template.iter() {
        match element {
            Element::Literal(text) => {
                for line in text.split_inclusive('\n') {
                    if starts_line && !is_blank(line) {
                        indent = indent.min(line.chars().take_while(|it| it.is_whitespace()).count());
                    }
                    starts_line = line.ends_with('\n');
                }
            }
            Element::Interpolation(it) if it.strip == Strip::None => {
                if std::mem::take(&mut starts_line) {
                    indent = 0;
                }
            }
            Element::Interpolation(_) | Element::Directive(_) => return None,
        }
    }

    let mut unindented = template.clone();
    let mut starts_line = true;
    for element in unindented.iter_mut() {
        let Element::Literal(text) = element else {
            starts_line = false;
            continue;
        };
        let mut kept = String::new();
        for line in text.split_inclusive('\n') {
            kept.extend(line.chars().skip(if starts_line && !is_blank(line) { indent } else { 0 }));
            starts_line = line.ends_with('\n');
        }
        *text.value_mut() = kept;
    }
    Some(unindented)
}
