//! What expressions stand for. Values are still in the clear here.

use std::rc::Rc;

use super::objects::{InstanceId, Part};
use super::scopes::{Call, ScopeId};
use super::types::Type;
use crate::value::{Digest, Text, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(u32);

/// What is certain not to exist, such as a key that an object lacks. Reading it is an error.
pub const MISSING: Id = Id(0);

#[derive(Clone)]
pub enum Node {
    Missing,
    Scalar(Value),
    /// A string, and the pieces that it was joined from.
    Joined {
        text: Value,
        pieces: Rc<[Id]>,
    },
    /// A string with a part that is not plainly known.
    Template(Rc<[Id]>),
    Tuple(Rc<[Id]>),
    /// Sorted by key.
    Object(Rc<[Field]>),
    /// A list whose length is not plainly known. It is made from `items`, as `name` and `given` say.
    List {
        name: Text,
        items: Rc<[Id]>,
        given: Rc<[Id]>,
    },
    Conditional {
        condition: Id,
        then: Id,
        otherwise: Id,
    },
    /// A value that `on` selects, or decides the existence of.
    Depends {
        on: Id,
        value: Id,
    },
    /// The key, or the keys of the collection, are not plainly known.
    Element {
        collection: Id,
        key: Id,
    },
    Merge(Rc<[Id]>),
    /// A value of unknown shape, given to a variable that has a type.
    Converted {
        value: Id,
        to: Rc<Type>,
    },
    Attribute {
        instance: InstanceId,
        path: Rc<[Part]>,
    },
    /// The outputs of a module instance, each followed when it is read.
    Outputs(ScopeId),
    /// The instances of a module call whose keys are not plainly known.
    Instances(Call),
    File {
        name: Text,
        content: Option<Digest>,
        parts: Rc<[Id]>,
    },
    NamedFiles(Rc<[Id]>),
    EphemeralVariable(Text),
    /// Anything else. Each part counts whole.
    Operation {
        name: Text,
        parts: Rc<[Id]>,
    },
}

#[derive(Clone)]
pub struct Field {
    pub key: Text,
    pub value: Id,
    /// The field is there only if this is true.
    pub condition: Option<Id>,
}

/// Where a node comes from.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Position {
    holder: u32,
    pub line: u32,
}

pub enum Holder {
    Nothing,
    /// A local, an argument or an output.
    Code {
        name: Text,
        file: Text,
    },
    RootVariable(Text),
}

/// What holds for a node because of all that lies below it.
#[derive(Clone, Copy)]
pub struct Traits {
    /// It is plainly known, all the way down.
    pub is_plain: bool,
    /// It reads a resource or a data source.
    pub reads_objects: bool,
    pub is_ephemeral: bool,
    pub may_hold_set: bool,
    /// It is a collection with a string among its own elements.
    pub has_strings: bool,
    /// A number or a boolean that may have been converted to a string.
    pub is_loose: bool,
}

struct Entry {
    node: Node,
    position: Position,
    traits: Traits,
}

pub struct Graph {
    entries: Vec<Entry>,
    holders: Vec<Holder>,
    /// New nodes get this.
    pub position: Position,
}

impl Traits {
    pub const NONE: Self = Self {
        is_plain: false,
        reads_objects: false,
        is_ephemeral: false,
        may_hold_set: false,
        has_strings: false,
        is_loose: false,
    };
}

impl Node {
    pub fn parts(&self) -> Vec<Id> {
        match self {
            Self::Template(parts)
            | Self::Tuple(parts)
            | Self::Merge(parts)
            | Self::NamedFiles(parts)
            | Self::Joined { pieces: parts, .. }
            | Self::File { parts, .. }
            | Self::Operation { parts, .. } => parts.to_vec(),
            Self::Object(fields) => fields.iter().flat_map(|it| it.condition.into_iter().chain([it.value])).collect(),
            Self::List { items, given, .. } => [&given[..], items].concat(),
            Self::Conditional { condition, then, otherwise } => vec![*condition, *then, *otherwise],
            Self::Depends { on, value } => vec![*on, *value],
            Self::Element { collection, key } => vec![*key, *collection],
            Self::Converted { value, .. } => vec![*value],
            Self::Missing
            | Self::Scalar(_)
            | Self::Attribute { .. }
            | Self::Outputs(_)
            | Self::Instances(_)
            | Self::EphemeralVariable(_) => Vec::new(),
        }
    }
}

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Graph {
    pub fn new() -> Self {
        let missing = Entry { node: Node::Missing, position: Position::default(), traits: Traits::NONE };
        Self { entries: vec![missing], holders: vec![Holder::Nothing], position: Position::default() }
    }

    pub fn add(&mut self, node: Node) -> Id {
        self.add_with(node, Traits::NONE)
    }

    /// `own` are the traits that it has whatever its parts are.
    pub fn add_with(&mut self, node: Node, own: Traits) -> Id {
        let is_data = match &node {
            Node::Scalar(_) | Node::Joined { .. } | Node::Tuple(_) => true,
            Node::Object(fields) => fields.iter().all(|field| field.condition.is_none()),
            _ => false,
        };
        let is_text = matches!(node, Node::Template(_));
        let is_known_shape = is_data || is_text || matches!(node, Node::Object(_) | Node::List { .. });
        let mut traits = Traits { is_plain: is_data, may_hold_set: !is_known_shape, ..own };
        for part in node.parts() {
            let theirs = self.traits(part);
            let is_string =
                matches!(self.node(part), Node::Scalar(Value::String(_)) | Node::Joined { .. } | Node::Template(_));
            traits.has_strings |= is_string && matches!(node, Node::Tuple(_) | Node::Object(_));
            traits.is_plain &= theirs.is_plain;
            traits.reads_objects |= theirs.reads_objects;
            traits.is_ephemeral |= theirs.is_ephemeral;
            traits.may_hold_set |= theirs.may_hold_set && !is_text;
        }
        self.entries.push(Entry { node, position: self.position, traits });
        Id(self.entries.len() as u32 - 1)
    }

    pub fn scalar(&mut self, value: Value) -> Id {
        self.add(Node::Scalar(value))
    }

    pub fn string(&mut self, text: impl Into<Text>) -> Id {
        self.scalar(Value::string(text))
    }

    pub fn operation(&mut self, name: impl Into<Text>, parts: &[Id]) -> Id {
        self.add(Node::Operation { name: name.into(), parts: parts.into() })
    }

    pub fn tuple(&mut self, items: impl Into<Rc<[Id]>>) -> Id {
        self.add(Node::Tuple(items.into()))
    }

    /// The keys must be distinct.
    pub fn object(&mut self, fields: impl IntoIterator<Item = (Text, Id)>) -> Id {
        let mut fields: Vec<_> = fields.into_iter().map(|(key, value)| Field { key, value, condition: None }).collect();
        fields.sort_by(|a, b| a.key.cmp(&b.key));
        self.add(Node::Object(fields.into()))
    }

    pub fn node(&self, id: Id) -> &Node {
        &self.entries[id.index()].node
    }

    pub fn traits(&self, id: Id) -> Traits {
        self.entries[id.index()].traits
    }

    pub fn position_of(&self, id: Id) -> Position {
        self.entries[id.index()].position
    }

    pub fn holder(&self, position: Position) -> &Holder {
        &self.holders[position.holder as usize]
    }

    pub fn position_in(&mut self, holder: Holder, line: u32) -> Position {
        self.holders.push(holder);
        Position { holder: self.holders.len() as u32 - 1, line }
    }

    /// The string, number, boolean or null that it is, if that is plainly known.
    pub fn plain(&self, id: Id) -> Option<&Value> {
        match self.node(id) {
            Node::Scalar(value) | Node::Joined { text: value, .. } => Some(value),
            _ => None,
        }
    }

    /// What it turns into where Terraform needs a string, as in a template or a key.
    pub fn plain_text(&self, id: Id) -> Option<Text> {
        match self.plain(id)? {
            Value::String(text) => Some(text.clone()),
            Value::Number(text) => self.plain_integer(id).map(|_| text.clone()),
            Value::Bool(flag) => Some(flag.to_string().into()),
            _ => None,
        }
    }

    pub fn plain_integer(&self, id: Id) -> Option<i64> {
        match self.plain(id)? {
            Value::Number(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub fn plain_flag(&self, id: Id) -> Option<bool> {
        self.plain_text(id)?.parse().ok()
    }

    /// `None` if it may be either.
    pub fn is_null(&self, id: Id) -> Option<bool> {
        match self.node(id) {
            Node::Scalar(value) => Some(*value == Value::Null),
            Node::Joined { .. } | Node::Tuple(_) | Node::Object(_) | Node::Outputs(_) => Some(false),
            Node::Template(_) | Node::List { .. } => Some(false),
            _ => None,
        }
    }

    /// Whether it is certain to set nothing.
    pub fn is_unset(&self, id: Id) -> bool {
        id == MISSING || self.is_null(id) == Some(true)
    }

    /// Whether it is plainly null, `""`, `[]` or `{}`.
    pub fn is_empty(&self, id: Id) -> bool {
        match self.node(id) {
            Node::Tuple(items) => items.is_empty(),
            Node::Object(fields) => fields.is_empty(),
            _ => self.plain(id).is_some_and(Value::is_empty),
        }
    }
}

pub fn field<'a>(fields: &'a [Field], key: &str) -> Option<&'a Field> {
    fields.binary_search_by(|field| field.key.as_str().cmp(key)).ok().map(|at| &fields[at])
}
