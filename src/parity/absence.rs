//! The equivalences in which one of two values is null or absent.

use super::context::Side;
use super::findings::Tolerance;
use super::walk::{Mode, Walk};
use crate::plan::Action;
use crate::value::{Step, Value};

/// How one side has no value.
#[derive(Clone, Copy, PartialEq)]
enum Unset {
    Absent,
    Null,
}

impl Unset {
    fn of(value: Option<&Value>) -> Option<Self> {
        match value {
            None => Some(Self::Absent),
            Some(Value::Null) => Some(Self::Null),
            Some(_) => None,
        }
    }
}

impl Walk<'_, '_> {
    pub fn absence(&self, first: Option<&Value>, second: Option<&Value>, mode: Mode) -> Option<Tolerance<'static>> {
        let (first_side, second_side) = self.sides(mode);
        let first_is_unset = Unset::of(first).is_some() && second.is_some();
        // `holder` is the effect that has `value`.
        let (unset, value, holder) = match first_is_unset {
            true => (Unset::of(first)?, second?, second_side),
            false => (Unset::of(second)?, first?, first_side),
        };

        let origins = [first_side, second_side].map(|side| side.origin(&self.path));
        let configured = origins.iter().any(|origin| origin.is_configured());
        // Inside the value of an expression, null and empty are what the code wrote.
        let in_expression = origins.iter().any(|origin| origin.inside);
        // Providers store a zero value for what was null, but never null for what was written.
        let filled_in = mode == Mode::Proof && first_is_unset && !in_expression;
        let refreshed = mode == Mode::Befores || filled_in;
        // In a computed map such as `tags_all`, an absent key is not an unset attribute.
        let is_attribute = matches!(self.path[..], [_] | [.., Step::Index(_), _]) && !in_expression;
        let is_top_level = self.path.len() == 1;
        let action = &holder.effect.action;

        let (holds, tolerance) = match (unset, value) {
            (_, Value::Null) => (!in_expression, Tolerance::NULL_IS_ABSENT),
            // An update to null clears the attribute, which is not the same as computing it.
            (Unset::Null, Value::Unknown) if *action == Action::Update => return None,
            (_, Value::Unknown) => (mode == Mode::Afters && !configured, Tolerance::COMPUTED),
            // A data source stores null for an empty argument.
            (Unset::Null, _) if value.is_empty() && mode == Mode::Proof && *action == Action::Read => {
                (!in_expression, Tolerance::NULL_IS_EMPTY)
            }
            (Unset::Null, _) if value.is_empty() => (refreshed || !configured, Tolerance::NULL_IS_EMPTY),
            (Unset::Absent, _) if value.is_empty() && is_attribute => {
                (refreshed || !configured, Tolerance::NULL_IS_EMPTY)
            }
            _ if filled_in && is_zero(value) => (true, Tolerance::NULL_IS_EMPTY),
            _ if filled_in && !configured && *action == Action::Read => (true, Tolerance::NULL_IS_EMPTY),
            (Unset::Absent, _) if is_top_level && !configured => {
                (self.is_new_in_schema(value, holder, mode), Tolerance::NEW_IN_SCHEMA)
            }
            _ => return None,
        };
        holds.then_some(tolerance)
    }

    /// Whether an attribute that only `holder` has, and that no code sets, can be put down to a provider upgrade.
    fn is_new_in_schema(&self, value: &Value, holder: Side, mode: Mode) -> bool {
        match mode {
            Mode::Proof => true,
            Mode::Befores => {
                let after = holder.effect.after.at(&self.path);
                let is_edited = holder.effect.action == Action::Update
                    && after != Some(&Value::Unknown)
                    && after != holder.effect.before.at(&self.path);
                !is_edited
            }
            Mode::Afters | Mode::Edit(_) | Mode::Exact => self.is_default(value, holder),
        }
    }

    /// Whether `value` is what an attribute gets when nobody asks for anything: the value that it
    /// had, a zero, or the provider's setting of the same name.
    fn is_default(&self, value: &Value, holder: Side) -> bool {
        if holder.effect.action == Action::Update
            && let Some(before) = holder.effect.before.at(&self.path)
            && !before.is_empty()
        {
            return before == value;
        }
        if is_zero(value) {
            return true;
        }
        let provider = holder.config().provider.as_ref().and_then(|key| holder.plan.provider(key));
        let setting = provider.and_then(|provider| provider.settings.iter().find(|it| it.path == self.path));
        setting.is_some_and(|setting| setting.source.value() == Some(self.context.shared.key.value(value)))
    }
}

fn is_zero(value: &Value) -> bool {
    matches!(value, Value::Bool(false)) || matches!(value, Value::Number(number) if number == "0")
}
