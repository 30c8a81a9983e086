//! One thing that an apply would do.

use super::{Marks, without_tokens};
use crate::rules::Subject;
use crate::value::{Text, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    #[default]
    Resource,
    Output,
    /// Drift that a refresh-only plan records.
    Drift,
    /// A provider action.
    Invocation,
    /// A change or an invocation that is put off to a later plan.
    Deferred,
    /// A top-level key that this program doesn't know.
    Unrecognised,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Action {
    /// The object stays as it is, though it may be moved or imported.
    #[default]
    Keep,
    Create,
    Read,
    Update,
    Delete,
    Forget,
    DeleteThenCreate,
    CreateThenDelete,
    ForgetThenCreate,
    CreateThenForget,
    /// Compared exactly.
    Other(Text),
}

impl Action {
    pub(super) fn from_names(names: &[Text]) -> Self {
        match (names.first().map_or("", Text::as_str), names.get(1).map(Text::as_str), names.len()) {
            ("no-op" | "open", _, 1) => Self::Keep,
            ("create", _, 1) => Self::Create,
            ("read", _, 1) => Self::Read,
            ("update", _, 1) => Self::Update,
            ("delete", _, 1) => Self::Delete,
            ("forget", _, 1) => Self::Forget,
            ("delete", Some("create"), 2) => Self::DeleteThenCreate,
            ("create", Some("delete"), 2) => Self::CreateThenDelete,
            ("forget", Some("create"), 2) => Self::ForgetThenCreate,
            ("create", Some("forget"), 2) => Self::CreateThenForget,
            _ => Self::Other(names.join(", ").into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Keep => "no-op",
            Self::Create => "create",
            Self::Read => "read",
            Self::Update => "update",
            Self::Delete => "destroy",
            Self::Forget => "forget",
            Self::DeleteThenCreate => "replace (destroy, then create)",
            Self::CreateThenDelete => "replace (create, then destroy)",
            Self::ForgetThenCreate => "replace (forget, then create)",
            Self::CreateThenForget => "replace (create, then forget)",
            Self::Other(name) => name,
        }
    }

    pub fn replaces(&self) -> bool {
        matches!(
            self,
            Self::DeleteThenCreate | Self::CreateThenDelete | Self::ForgetThenCreate | Self::CreateThenForget
        )
    }

    pub fn creates(&self) -> bool {
        *self == Self::Create || self.replaces()
    }

    pub fn destroys(&self) -> bool {
        matches!(self, Self::Delete | Self::DeleteThenCreate | Self::CreateThenDelete)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effect {
    pub address: Text,
    pub kind: Kind,
    /// Tells apart effects on one address: a deposed key, or what triggers an invocation.
    pub variant: Text,
    pub type_name: Text,
    pub provider: Text,
    pub action: Action,
    pub previous_address: Option<Text>,
    pub importing: Option<Value>,
    /// The provider's own identity object for `before`.
    pub identity: Option<Value>,
    pub before: Value,
    pub after: Value,
    pub marks: Marks,
    /// Whether `before` and `after` are marked differently.
    pub marks_change: bool,
    /// The keys of the change that this program doesn't know, each as a digest.
    pub unrecognised: Option<Value>,
    /// The attributes that force a replacement, for display.
    pub forced_by: Vec<Text>,
    /// An index into [`super::Plan::configs`].
    pub config: usize,
    /// An index into [`super::Code::effects`].
    pub code: usize,
}

impl Effect {
    pub fn key(&self) -> (&str, Kind, &str) {
        (&self.address, self.kind, &self.variant)
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { type_name: &self.type_name, address: &self.address }
    }

    /// What it does, in a few words: `move from a.b, then update`.
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(self.previous_address.iter().map(|previous| format!("move from {}", without_tokens(previous))));
        parts.extend(self.importing.iter().map(|_| "import".to_owned()));
        match (self.kind, &self.action) {
            (_, Action::Keep) if !parts.is_empty() => {}
            (Kind::Drift, action) => parts.push(format!("record an outside {}", action.name())),
            (Kind::Resource, action) if !self.variant.is_empty() => parts.push(format!("{} (deposed)", action.name())),
            (Kind::Output, Action::Update) if self.before == self.after => {
                parts.push("change its sensitivity".to_owned())
            }
            (_, action) => parts.push(action.name().to_owned()),
        }
        parts.join(", then ")
    }

    pub fn destroys_resource(&self) -> bool {
        self.kind == Kind::Resource && self.action.destroys()
    }

    /// Whether the top-level keys of its values are attribute names, not data.
    pub fn has_schema(&self) -> bool {
        !matches!(self.kind, Kind::Output | Kind::Unrecognised)
    }
}
