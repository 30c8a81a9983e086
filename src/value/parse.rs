//! Builds a [`Value`] from JSON that serde_json has already validated.
//!
//! serde's data model would hand over every number beyond 64 bits as a rounded `f64`.

use serde_json::value::RawValue;

use super::{Budget, Text, Value};

pub const MAX_DEPTH: usize = 100;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("a value is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("it holds more values than the limit for its size")]
    TooMany,
    #[error("a very long key, address or expression applies to too many values")]
    TooRepetitive,
    #[error("an object has the same key twice")]
    DuplicateKey,
    #[error("a string holds an escape that is not Unicode")]
    BadEscape,
}

impl Value {
    /// `1e3` and `1000.0` both become `1000`.
    pub fn from_raw(raw: &RawValue, budget: &Budget) -> Result<Self, ParseError> {
        let mut builder = Builder::new(raw, budget, normal_number);
        let value = builder.value(0)?;
        budget.reread(builder.path_bytes)?;
        Ok(value)
    }

    /// Numbers keep their spelling, which the reader of a document may tell apart.
    pub(super) fn from_document(text: &str) -> Option<Self> {
        let raw = serde_json::from_str(text).ok()?;
        Builder::new(raw, &Budget::for_input(text.len()), |number| number.into()).value(0).ok()
    }
}

struct Builder<'a> {
    text: &'a str,
    at: usize,
    budget: &'a Budget,
    number: fn(&str) -> Text,
    /// The fields of the objects that are still open. Each gets a vector of its exact size when it closes.
    fields: Vec<(Text, Value)>,
    /// The length of the keys above each value, added up.
    path_bytes: usize,
}

impl<'a> Builder<'a> {
    fn new(raw: &'a RawValue, budget: &'a Budget, number: fn(&str) -> Text) -> Self {
        let fields = Vec::with_capacity((raw.get().len() / 8).min(64));
        Self { text: raw.get(), at: 0, budget, number, fields, path_bytes: 0 }
    }

    /// The first byte of the next token. The text is valid, so separators carry no information.
    fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes()[self.at] {
                b' ' | b'\n' | b'\r' | b'\t' | b',' | b':' => self.at += 1,
                byte => return byte,
            }
        }
    }

    fn value(&mut self, depth: usize) -> Result<Value, ParseError> {
        self.budget.spend(1)?;
        let (value, length) = match self.peek() {
            b'"' => (Value::String(self.string()?), 0),
            b'{' | b'[' if depth == MAX_DEPTH => return Err(ParseError::TooDeep),
            b'{' => (self.object(depth)?, 1),
            b'[' => (self.array(depth)?, 1),
            b'n' => (Value::Null, 4),
            b't' => (Value::Bool(true), 4),
            b'f' => (Value::Bool(false), 5),
            _ => {
                let rest = &self.text[self.at..];
                let length = rest.bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                (Value::Number((self.number)(&rest[..length])), length)
            }
        };
        self.at += length;
        Ok(value)
    }

    fn array(&mut self, depth: usize) -> Result<Value, ParseError> {
        self.at += 1;
        // Most are one nested block.
        let mut items = Vec::with_capacity(usize::from(self.peek() != b']'));
        while self.peek() != b']' {
            items.push(self.value(depth + 1)?);
        }
        Ok(Value::Array(items))
    }

    fn object(&mut self, depth: usize) -> Result<Value, ParseError> {
        self.at += 1;
        let start = self.fields.len();
        while self.peek() != b'}' {
            let key = self.string()?;
            let values_left = self.budget.values_left();
            let value = self.value(depth + 1)?;
            self.path_bytes += key.len() * (values_left - self.budget.values_left());
            self.fields.push((key, value));
        }
        let mut fields: Vec<_> = self.fields.drain(start..).collect();
        if !fields.is_sorted_by(|a, b| a.0 < b.0) {
            fields.sort_by(|a, b| a.0.cmp(&b.0));
            if fields.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                return Err(ParseError::DuplicateKey);
            }
        }
        Ok(Value::Object(fields))
    }

    fn string(&mut self) -> Result<Text, ParseError> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let (mut end, mut escaped) = (start + 1, false);
        loop {
            end += memchr::memchr2(b'"', b'\\', &bytes[end..]).expect("valid JSON closes its strings");
            if bytes[end] == b'"' {
                break;
            }
            (end, escaped) = (end + 2, true);
        }
        self.at = end + 1;
        if escaped {
            serde_json::from_str(&self.text[start..=end]).map_err(|_| ParseError::BadEscape)
        } else {
            Ok(self.text[start + 1..end].into())
        }
    }
}

/// One spelling for each number: plain decimal, as Terraform writes it.
pub(super) fn normal_number(text: &str) -> Text {
    /// Beyond this many zeros the exponent stays, or a few bytes could ask for gigabytes.
    const MAX_ZEROS: i64 = 400;

    let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
    if !unsigned.contains(['.', 'e', 'E']) && unsigned != "0" {
        return text.into();
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return text.into() };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = format!("{whole}{fraction}");
    let significant = padded.trim_end_matches('0');
    let scale = i64::from(exponent) + whole.len() as i64 - significant.len() as i64;
    let digits = significant.trim_start_matches('0');
    let point = digits.len() as i64 + scale;
    let zeros = |count: i64| "0".repeat(count as usize);
    match () {
        () if digits.is_empty() => "0".to_owned(),
        () if scale > MAX_ZEROS || point < -MAX_ZEROS => format!("{sign}{digits}e{scale}"),
        () if scale >= 0 => format!("{sign}{digits}{}", zeros(scale)),
        () if point > 0 => format!("{sign}{}.{}", &digits[..point as usize], &digits[point as usize..]),
        () => format!("{sign}0.{}{digits}", zeros(-point)),
    }
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Value, ParseError> {
        Value::from_raw(serde_json::from_str(text).unwrap(), &Budget::for_input(0))
    }

    #[test]
    fn numbers_have_one_spelling_and_every_digit() {
        for (written, normal) in [
            ("1e3", "1000"),
            ("1000.0", "1000"),
            ("0.50", "0.5"),
            ("-12.5E-3", "-0.0125"),
            ("120.25", "120.25"),
            ("-0", "0"),
            ("18446744073709551617", "18446744073709551617"),
            ("1e999999", "1e999999"),
        ] {
            assert_eq!(parse(written), Ok(Value::Number(normal.into())));
        }
    }

    #[test]
    fn layout_and_escapes_do_not_count() {
        assert_eq!(parse("{ \"b\" : [ 1 ,\r\n null ], \"a\": \"\\u003c\\\"\" }"), parse(r#"{"a":"<\"","b":[1,null]}"#));
    }

    #[test]
    fn ambiguous_or_huge_values_are_refused() {
        assert_eq!(parse(r#"{"a":1,"a":2}"#), Err(ParseError::DuplicateKey));
        assert_eq!(parse(&format!("{}{}", "[".repeat(200_000), "]".repeat(200_000))), Err(ParseError::TooDeep));
        assert_eq!(parse(&format!("[{}0]", "0,".repeat(1_000_000))), Err(ParseError::TooMany));
    }
}
