//! Where values come from, according to the configuration. Values appear only as digests.

use std::sync::Arc;

use super::Blocks;
use crate::value::{Digest, Path, Step, Text, Value};

/// One thing that an expression reads, once module calls and outputs have been traced.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    /// A literal, and the reference that led to it, if any.
    Constant { via: Text, value: Digest },
    /// A root variable, or a part of one.
    Variable { name: Text, part: Text, value: Digest },
    /// An attribute of a resource or a data source: a key of [`super::Inputs::referents`].
    Object(Text),
    /// A local of a module instance, or something else whose expression the JSON leaves out.
    Local { module: Text, name: Text },
    /// `path.module`, `self.id`, `each.key`, an ephemeral value and the like.
    Other(Text),
}

impl Term {
    /// About how many bytes it takes when stored.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Constant { via, .. } => via.len() + size_of::<Digest>(),
            Self::Variable { name, part, .. } => name.len() + part.len() + size_of::<Digest>(),
            Self::Local { module, name } => module.len() + name.len(),
            Self::Object(name) | Self::Other(name) => name.len(),
        }
    }

    pub fn value(&self) -> Option<Digest> {
        match self {
            Self::Constant { value, .. } | Self::Variable { value, .. } => Some(*value),
            _ => None,
        }
    }
}

/// The sorted terms of one expression.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source(pub Arc<[Term]>);

impl Source {
    /// The value of a constant, or of a lone variable.
    pub fn value(&self) -> Option<Digest> {
        match &*self.0 {
            [only] => only.value(),
            _ => None,
        }
    }

    pub fn is_literal(&self) -> bool {
        matches!(&*self.0, [Term::Constant { via, .. }] if via.is_empty())
    }

    pub fn reads_local(&self) -> bool {
        self.locals().next().is_some()
    }

    pub fn is_ephemeral(&self) -> bool {
        self.others().any(|reference| reference.starts_with("ephemeral."))
    }

    /// In a provider's settings, this means that the provider has several instances.
    pub fn reads_each(&self) -> bool {
        self.0
            .iter()
            .any(|term| matches!(term, Term::Other(name) | Term::Local { name, .. } if name.starts_with("each.")))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().filter_map(|term| if let Term::Object(name) = term { Some(name) } else { None })
    }

    pub fn locals(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().filter_map(|term| if let Term::Local { module, .. } = term { Some(module) } else { None })
    }

    pub fn others(&self) -> impl Iterator<Item = &Text> {
        // They sort last.
        self.0.iter().rev().map_while(|term| if let Term::Other(name) = term { Some(name) } else { None })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Expression(Source),
    /// Sorted by name.
    Block(Vec<(Text, Setting)>),
    Blocks(Blocks),
}

impl Setting {
    /// Calls `visit` with each expression and its path, which extends `path`.
    pub fn expressions<'a>(&'a self, path: &mut Path, visit: &mut impl FnMut(&Path, &'a Source)) {
        let mut enter = |step, setting: &'a Setting| {
            path.push(step);
            setting.expressions(path, visit);
            path.pop();
        };
        match self {
            Self::Block(fields) => fields.iter().for_each(|(key, field)| enter(Step::Key(key.clone()), field)),
            Self::Blocks(blocks) => {
                blocks.each().iter().enumerate().for_each(|(at, block)| enter(Step::Index(at), block))
            }
            Self::Expression(source) => visit(path, source),
        }
    }

    pub fn all_expressions(&self) -> Vec<(Path, &Source)> {
        let mut found = Vec::new();
        self.expressions(&mut Path::new(), &mut |path, source| found.push((path.clone(), source)));
        found
    }

    /// The values that it sets, which tell a block from its siblings.
    pub(super) fn values(&self) -> Vec<Digest> {
        let mut values = Vec::new();
        self.expressions(&mut Path::new(), &mut |_, source| values.extend(source.value()));
        values
    }

    pub(super) fn sources_mut(&mut self, visit: &mut impl FnMut(&mut Source)) {
        match self {
            Self::Expression(source) => visit(source),
            Self::Block(fields) => fields.iter_mut().for_each(|(_, field)| field.sources_mut(visit)),
            Self::Blocks(blocks) => blocks.each_mut().iter_mut().for_each(|block| block.sources_mut(visit)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// False for a resource that has left the configuration.
    pub declared: bool,
    /// The module instance.
    pub module: Text,
    pub settings: Setting,
    /// Types and settings, in order.
    pub provisioners: Vec<(Text, Setting)>,
    /// A [`Provider::key`].
    pub provider: Option<Text>,
    /// Whether an output is declared sensitive.
    pub sensitive: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provider {
    pub key: Text,
    /// `provider.NAME[.ALIAS]`.
    pub address: Text,
    /// As in [`super::Effect::provider`].
    pub source: Text,
    pub aliased: bool,
    pub settings: Vec<ProviderSetting>,
    /// The accounts that data sources such as `aws_caller_identity` report, sorted by attribute.
    pub callers: Vec<(Text, Value)>,
    /// The same for regions, which say nothing about the provider's other configurations.
    pub targets: Vec<(Text, Value)>,
}

impl Provider {
    /// `provider.aws` for every configuration of that provider, whatever its local name and alias.
    pub fn kind(&self) -> String {
        provider_kind(&self.source)
    }
}

/// `provider.aws` for the source `hashicorp/aws`.
pub fn provider_kind(source: &str) -> String {
    format!("provider.{}", source.rsplit('/').next().unwrap_or_default())
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProviderSetting {
    pub path: Path,
    pub source: Source,
    /// The value of a target such as `region`, or the account of a role.
    pub shown: Option<Value>,
}
