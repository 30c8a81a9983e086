//! Properties of random programs. Each literal is a marker, so a real apply shows which ones a value depends on.

use fastrand::Rng;
use serde_json::json;

use super::{DB, Folder, compare};

const SEEDS: u64 = 4;
const RESOURCES: usize = 8;

/// A string. Some hold an expression that doesn't reach their value.
enum Expression {
    Marker(usize),
    Unknown,
    Local(usize, Box<Self>),
    /// A pattern, in which `USED` and `OTHER` stand for the two expressions, and `ITEM` for an iterator.
    Compound(&'static str, Box<[Self; 2]>),
}

const PATTERNS: [&str; 13] = [
    "\"${USED}-${OTHER}\"",
    "format(\"%s/%s\" , USED , OTHER)",
    "join(\"\" , [USED , OTHER])",
    "{ a = USED , b = OTHER }.a",
    "[OTHER , USED][1]",
    "(var.on ? USED : OTHER)",
    "(var.on == false ? OTHER : USED)",
    "join(\"\" , [for ITEM in [{ a = USED , b = OTHER }] : ITEM.a])",
    "one([{ a = USED , b = OTHER }][*].a)",
    "{ for k , ITEM in { a = USED , b = OTHER } : k => ITEM }.a",
    "merge({ a = OTHER } , { a = USED }).a",
    "lookup({ a = OTHER } , \"b\" , USED)",
    "try({ a = OTHER }.b , USED)",
];

struct Generator {
    random: Rng,
    markers: usize,
    locals: usize,
}

impl Generator {
    fn expression(&mut self, depth: u8) -> Expression {
        match self.random.u8(0..if depth == 0 { 3 } else { 12 }) {
            0 => Expression::Unknown,
            1 | 2 => {
                self.markers += 1;
                Expression::Marker(self.markers)
            }
            3..6 => {
                self.locals += 1;
                Expression::Local(self.locals, Box::new(self.expression(depth - 1)))
            }
            _ => {
                let pattern = PATTERNS[self.random.usize(..PATTERNS.len())];
                Expression::Compound(pattern, Box::new([self.expression(depth - 1), self.expression(depth - 1)]))
            }
        }
    }
}

/// Ways to write the same program.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    Plain,
    Wrapped,
    Reordered,
    Renamed,
    Inlined,
    Extracted,
    Json,
}

struct Writer {
    style: Style,
    locals: Vec<(String, String)>,
}

impl Writer {
    fn local(&mut self, name: String, value: String) -> String {
        self.locals.push((name.clone(), value));
        format!("local.{name}")
    }

    fn write(&mut self, expression: &Expression) -> String {
        let written = match expression {
            Expression::Marker(number) => format!("\"<{number}>\""),
            Expression::Unknown => "terraform_data.db.output".to_owned(),
            Expression::Local(number, value) => match (self.write(value), self.style) {
                (value, Style::Inlined) => value,
                (value, Style::Renamed) => self.local(format!("renamed_{number}"), value),
                (value, _) => self.local(format!("l{number}"), value),
            },
            Expression::Compound(pattern, parts) => {
                let pattern = match self.style {
                    Style::Wrapped => pattern
                        .replace("\" , ", "\", # a note\n")
                        .replace(" ? ", "\n ? /* then */ ")
                        .replace(" => ", " =>\n"),
                    Style::Reordered => pattern.replace("a = USED , b = OTHER", "b = OTHER , a = USED"),
                    _ => pattern.to_string(),
                };
                let pattern = pattern.replace("ITEM", if self.style == Style::Renamed { "each_one" } else { "item" });
                pattern.replace("USED", &self.write(&parts[0])).replace("OTHER", &self.write(&parts[1]))
            }
        };
        if self.style == Style::Extracted { self.local(format!("e{}", self.locals.len()), written) } else { written }
    }
}

/// The files of a program, as [`Folder::with`] takes them.
fn files(program: &[Expression], style: Style) -> String {
    let mut writer = Writer { style, locals: Vec::new() };
    let inputs: Vec<_> = program.iter().map(|it| format!("\"${{local.host}}:${{{}}}\"", writer.write(it))).collect();
    let start = format!("{DB}variable \"on\" {{ default = true }}\n");
    if style == Style::Json {
        let locals: Vec<_> =
            writer.locals.iter().map(|(name, value)| json!({ name: format!("${{{value}}}") })).collect();
        let resource = |(at, input)| json!({ format!("r{at}"): { "input": format!("${{{input}}}") } });
        let resources: Vec<_> = inputs.iter().enumerate().map(resource).collect();
        return format!(
            "{start}--- code.tf.json\n{:#}",
            json!({ "locals": locals, "resource": { "terraform_data": resources } })
        );
    }
    let resources = inputs
        .iter()
        .enumerate()
        .map(|(at, input)| format!("resource \"terraform_data\" \"r{at}\" {{\n input = {input}\n}}\n"));
    let mut blocks: Vec<_> = resources
        .chain(writer.locals.iter().map(|(name, value)| format!("locals {{\n {name} = {value}\n}}\n")))
        .collect();
    if style == Style::Reordered {
        blocks.reverse();
        blocks.insert(blocks.len() / 2, "--- other.tf\n".to_owned());
    }
    start + &blocks.concat()
}

/// Returns it with the number of its markers.
fn program(seed: u64) -> (Vec<Expression>, usize) {
    let mut generator = Generator { random: Rng::with_seed(seed), markers: 0, locals: 0 };
    ((0..RESOURCES).map(|_| generator.expression(4)).collect(), generator.markers)
}

#[test]
fn rewriting_code_without_changing_its_meaning_never_changes_the_verdict() {
    for seed in 0..SEEDS {
        let (program, _) = program(seed);
        let approved = Folder::with(&files(&program, Style::Plain)).read(&[]);
        for style in [Style::Wrapped, Style::Reordered, Style::Renamed, Style::Inlined, Style::Extracted, Style::Json] {
            let report = compare(&approved, &Folder::with(&files(&program, style)).read(&[]));
            assert!(report.allowed && report.json_alone.is_none(), "{seed} {style:?}\n{report}");
        }
    }
}

#[test]
fn changing_a_literal_denies_exactly_when_the_apply_would_write_it() {
    let mut denied = 0;
    let mut allowed = 0;
    for seed in 0..SEEDS {
        let (program, markers) = program(seed);
        let code = files(&program, Style::Plain);
        let folder = Folder::with(&code);
        let planned = folder.plan(&[]);
        let approved = planned.read();
        folder.tofu(&["apply", "tfplan"]);
        let state = String::from_utf8(folder.tofu(&["show", "-no-color"])).unwrap();
        for marker in (1..=markers).map(|number| format!("<{number}>")) {
            let report = compare(&approved, &planned.with_code(code.replace(&marker, "<edited>")).read());
            assert_eq!(!report.allowed, state.contains(&marker), "{seed} {marker}\n{code}\n{report}");
            if report.allowed {
                allowed += 1;
            } else {
                let line = code.lines().position(|line| line.contains(&marker)).unwrap() + 1;
                assert_eq!(report.differences[0].line, Some(line as u32), "{seed} {marker}\n{code}\n{report}");
                denied += 1;
            }
        }
    }
    assert!(denied > 20 && allowed > 20, "{denied} denied, {allowed} allowed");
}
