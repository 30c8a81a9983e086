//! The declarations of one module, with its override files merged in.

use foldhash::HashMap;

use super::syntax::{self, Body, Content, Item, Kind};
use super::{SourceFile, Unreadable};
use crate::value::Text;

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
    /// The source of each provider that `required_providers` names.
    provider_sources: HashMap<Text, Text>,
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
            body.0.into_iter().for_each(|item| module.declare(item));
        }
        module.outputs = module.blocks.keys().filter_map(|name| name.strip_prefix("output.")).map(Text::from).collect();
        module.outputs.sort();
        Ok(module)
    }

    pub fn block(&self, address: &str) -> Option<&Body> {
        self.blocks.get(address)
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

    fn provider_source(&self, name: &str) -> Text {
        self.provider_sources.get(name).cloned().unwrap_or_else(|| format!("hashicorp/{name}").into())
    }

    /// Terraform refuses a second declaration anywhere but in an override file, so any second one overrides.
    fn declare(&mut self, item: Item) {
        let Content::Block { labels, body } = item.content else { return };
        let labels = labels.join(".");
        let address = match item.name.as_str() {
            "locals" => return self.locals.extend(body.0.into_iter().map(|local| (local.name.clone(), local))),
            "removed" => return self.removed.push(body),
            "terraform" => return self.require_providers(&body),
            "resource" => labels,
            "variable" => format!("var.{labels}"),
            "provider" => match body.word("alias") {
                Some(alias) => format!("provider.{labels}.{alias}"),
                None => format!("provider.{labels}"),
            },
            kind @ ("data" | "ephemeral" | "action" | "output" | "module") => format!("{kind}.{labels}"),
            _ => return,
        };
        merge(self.blocks.entry(address.into()).or_default(), body);
    }

    fn require_providers(&mut self, settings: &Body) {
        for provider in settings.blocks("required_providers").filter_map(Item::body).flat_map(|body| &body.0) {
            let Some(Kind::Object(fields)) = provider.expression().map(|it| &it.kind) else { continue };
            let source = fields.iter().find(|field| field.key.word().is_some_and(|key| key == "source"));
            let Some(source) = source.and_then(|field| field.value.word()) else { continue };
            let source = match source.to_lowercase().split('/').collect::<Vec<_>>()[..] {
                [.., namespace, name] => format!("{namespace}/{name}"),
                _ => format!("hashicorp/{source}"),
            };
            self.provider_sources.insert(provider.name.clone(), source.into());
        }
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
    if !base.0.is_empty() {
        let replaced: foldhash::HashSet<_> = overriding.0.iter().map(Item::argument).collect();
        base.0.retain(|item| item.name == "lifecycle" || !replaced.contains(item.argument()));
    }
    base.0.extend(overriding.0);
}
