//! The declarations of one module, with its override files merged in.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::syntax::{self, Body, Content, Item, Kind};
use super::{SourceFile, Unreadable};
use crate::value::Text;

const MOST_OVERRIDES: usize = 1000;

#[derive(Default)]
pub struct Module {
    /// Relative to the root module.
    pub folder: Text,
    pub locals: HashMap<Text, Item>,
    /// By address: `var.a`, `output.a`, `module.a`, `provider.aws.east`, `aws_vpc.a`, `data.aws_vpc.a` and so on.
    blocks: HashMap<Text, Body>,
    /// Sorted.
    pub outputs: Vec<Text>,
    pub removed: Vec<Body>,
    pub encryption: Vec<Body>,
    /// The source of each provider that `required_providers` names.
    provider_sources: HashMap<Text, Text>,
    /// The names that `provider` blocks have.
    configured_providers: BTreeSet<Text>,
    overrides: usize,
}

impl Module {
    /// `files` are sorted by name.
    pub fn parse(folder: &Text, files: &[SourceFile]) -> Result<Self, Unreadable> {
        let mut module = Self { folder: folder.clone(), ..Self::default() };
        let (overrides, ordinary): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_override(&file.name));
        for file in ordinary.into_iter().chain(overrides) {
            let path = file.path_in(folder);
            let body = syntax::parse(&path, &file.content);
            let body = body.map_err(|error| Unreadable::Syntax { file: path, line: error.line })?;
            for item in body.0 {
                let unclear = Unreadable::Expression { file: item.file.clone(), line: item.line };
                module.declare(item, is_override(&file.name)).ok_or(unclear)?;
            }
        }
        module.outputs = module.blocks.keys().filter_map(|name| name.strip_prefix("output.")).map(Text::from).collect();
        module.outputs.sort();
        Ok(module)
    }

    pub fn block(&self, address: &str) -> Option<&Body> {
        self.blocks.get(address)
    }

    pub fn ephemeral_resources(&self) -> impl Iterator<Item = &Text> {
        self.blocks.keys().filter(|address| address.starts_with("ephemeral."))
    }

    /// A module inherits a provider by its source, and may have another name for it than its caller has.
    pub fn provider_name_in(&self, caller: &Self, name: &Text) -> Text {
        let source = self.provider_source(name);
        if caller.provider_source(name) == source {
            return name.clone();
        }
        let named = caller.provider_sources.iter().filter(|(_, theirs)| **theirs == source).map(|(name, _)| name).min();
        named.cloned().unwrap_or_else(|| self.provider_type(name))
    }

    /// `aws` for `hashicorp/aws`, whatever the module calls it.
    pub fn provider_type(&self, name: &str) -> Text {
        self.provider_source(name).rsplit('/').next().unwrap_or_default().into()
    }

    pub fn is_same_provider(&self, name: &str, other: &str) -> bool {
        self.provider_source(name) == self.provider_source(other)
    }

    fn provider_source(&self, name: &str) -> Text {
        self.provider_sources.get(name).cloned().unwrap_or_else(|| format!("hashicorp/{name}").into())
    }

    /// The name under which the module configures the provider that it calls `name`. One provider may have two.
    pub fn configured_name(&self, name: &Text) -> Text {
        let source = self.provider_source(name);
        let same = self.configured_providers.iter().find(|other| self.provider_source(other) == source);
        same.filter(|_| !self.configured_providers.contains(name)).unwrap_or(name).clone()
    }

    /// `None` for a declaration whose meaning can't be told without evaluating it.
    fn declare(&mut self, item: Item, may_override: bool) -> Option<()> {
        let Content::Block { labels, body } = item.content else { return Some(()) };
        let labels = labels.join(".");
        let is_literal = |name| body.expression(name).is_none_or(|it| matches!(it.kind, Kind::Literal(_)));
        let address = match item.name.as_str() {
            "locals" => {
                self.locals.extend(body.0.into_iter().map(|local| (local.name.clone(), local)));
                return Some(());
            }
            "removed" => {
                self.removed.push(body);
                return Some(());
            }
            "terraform" => {
                self.encryption.extend(body.blocks("encryption").filter_map(Item::body).cloned());
                return self.require_providers(&body);
            }
            "variable" if !is_literal("ephemeral") || !is_literal("nullable") => return None,
            "provider" if !is_literal("alias") => return None,
            "resource" => labels,
            "variable" => format!("var.{labels}"),
            "provider" => {
                self.configured_providers.insert(labels.as_str().into());
                body.word("alias").map_or_else(|| format!("provider.{labels}"), |it| format!("provider.{labels}.{it}"))
            }
            kind @ ("data" | "ephemeral" | "action" | "output" | "module") => format!("{kind}.{labels}"),
            _ => return Some(()),
        };
        let Some(base) = self.blocks.get_mut(address.as_str()) else {
            self.blocks.insert(address.into(), body);
            return Some(());
        };
        self.overrides += 1;
        let has_escape_block = base.blocks("_").chain(body.blocks("_")).next().is_some();
        (may_override && !has_escape_block && self.overrides <= MOST_OVERRIDES).then(|| merge(base, body))
    }

    fn require_providers(&mut self, settings: &Body) -> Option<()> {
        for provider in settings.blocks("required_providers").filter_map(Item::body).flat_map(|body| &body.0) {
            let Some(Kind::Object(fields)) = provider.expression().map(|it| &it.kind) else { continue };
            let source = fields.iter().find(|field| field.key.word().is_some_and(|key| key == "source"));
            let Some(source) = source else { continue };
            let source = source.value.word()?;
            let source = match source.to_lowercase().split('/').collect::<Vec<_>>()[..] {
                [.., namespace, name] => format!("{namespace}/{name}"),
                _ => format!("hashicorp/{source}"),
            };
            self.provider_sources.insert(provider.name.clone(), source.into());
        }
        Some(())
    }
}

fn is_override(file: &str) -> bool {
    let stem = file.strip_suffix(".json").unwrap_or(file);
    let stem = stem.rsplit_once('.').map_or(stem, |(stem, _)| stem);
    stem == "override" || stem.ends_with("_override")
}

/// An argument replaces that argument, and nested blocks replace all blocks of their type. Of `lifecycle` only
/// `ignore_changes` is read, which an override can't clear, so those blocks add up.
fn merge(base: &mut Body, overriding: Body) {
    let replaced: foldhash::HashSet<_> = overriding.0.iter().map(Item::argument).collect();
    base.0.retain(|item| item.name == "lifecycle" || !replaced.contains(item.argument()));
    base.0.extend(overriding.0);
}
