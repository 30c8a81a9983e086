//! The patterns in rules and policies, where `*` stands for any text.

use serde::{Deserialize, Deserializer};
use wildmatch::WildMatchPattern;

use crate::value::{Segment, Step, segments};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum Glob {
    Exactly(String),
    Like(WildMatchPattern<'*', '\0'>),
}

impl From<String> for Glob {
    fn from(text: String) -> Self {
        if text.contains('*') { Self::Like(WildMatchPattern::new(&text)) } else { Self::Exactly(text) }
    }
}

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exactly(exact) => exact == text,
            Self::Like(pattern) => pattern.matches(text),
        }
    }

    /// For names on GitHub, where letter case doesn't count.
    pub fn matches_any_case(&self, text: &str) -> bool {
        Self::from(self.text().to_lowercase()).matches(&text.to_lowercase())
    }

    pub fn text(&self) -> String {
        match self {
            Self::Exactly(exact) => exact.clone(),
            Self::Like(pattern) => pattern.to_string(),
        }
    }
}

/// `spec[*].replicas`, or `metadata[0].annotations["example.com/rev"]`.
#[derive(Clone, Debug, PartialEq, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPattern(Vec<StepPattern>);

#[derive(Clone, Debug, PartialEq)]
enum StepPattern {
    Any,
    Name(Glob),
    Exactly(Step),
}

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let step = |segment| match segment {
            Segment::Name(name) => Some(StepPattern::Name(name.to_owned().into())),
            Segment::Key("[*]") => Some(StepPattern::Any),
            Segment::Key(key) => {
                let step = segment.step();
                let closed = key.ends_with(if matches!(step, Step::Index(_)) { "]" } else { "\"]" });
                closed.then_some(StepPattern::Exactly(step))
            }
        };
        let steps = segments(&text).map(step).collect::<Option<Vec<_>>>().filter(|steps| !steps.is_empty());
        steps.map(Self).ok_or_else(|| format!(r#"{text:?} is not a path; write one like spec[*].labels["a.b/c"]"#))
    }
}

impl PathPattern {
    /// Whether `path` is a matching path, or lies below one.
    pub fn covers(&self, path: &[Step]) -> bool {
        self.0.len() <= path.len()
            && self.0.iter().zip(path).all(|(pattern, step)| match (pattern, step) {
                (StepPattern::Any, _) => true,
                (StepPattern::Name(name), Step::Key(key)) => name.matches(key),
                (StepPattern::Name(_), Step::Index(_)) => false,
                (StepPattern::Exactly(exact), _) => exact == step,
            })
    }

    /// The one path that this matches, if it has no wildcard.
    pub fn literal(&self) -> Option<Vec<Step>> {
        let step = |pattern: &StepPattern| match pattern {
            StepPattern::Name(Glob::Exactly(name)) => Some(Step::Key(name.into())),
            StepPattern::Exactly(step) => Some(step.clone()),
            _ => None,
        };
        self.0.iter().map(step).collect()
    }
}

/// Reads a string, or a list of strings.
pub fn one_or_many<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<String, Error: std::fmt::Display>,
{
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }
    let strings = match Strings::deserialize(deserializer)? {
        Strings::One(one) => vec![one],
        // An absent list means "all", so an empty one must not pass for it.
        Strings::Many(many) if many.is_empty() => return Err(serde::de::Error::custom("the list is empty")),
        Strings::Many(many) => many,
    };
    strings.into_iter().map(|text| T::try_from(text).map_err(serde::de::Error::custom)).collect()
}
