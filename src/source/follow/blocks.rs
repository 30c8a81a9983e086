//! A block's arguments as one object, with its nested blocks as lists.

use std::collections::BTreeMap;

use smol_str::format_smolstr;

use super::Follower;
use super::expressions::Pair;
use super::graph::{Id, MISSING, Node};
use super::iterate::Makes;
use super::scopes::Environment;
use crate::source::syntax::{Body, Content, Item};
use crate::value::Text;

const RESOURCE_META_ARGUMENTS: [&str; 7] =
    ["count", "for_each", "provider", "depends_on", "lifecycle", "provisioner", "connection"];

impl Follower<'_> {
    /// What a resource, a data source or an ephemeral resource gives to its provider.
    pub(super) fn arguments(&mut self, block: &Body, address: &Text, environment: &Environment) -> Id {
        self.body_without(block, &RESOURCE_META_ARGUMENTS, address, environment)
    }

    /// `name` is what reports call the block. An argument that is null is not set.
    pub(super) fn body_without(&mut self, body: &Body, meta: &[&str], name: &Text, environment: &Environment) -> Id {
        // A block called `_` holds arguments that share a name with a meta-argument.
        let escaped = body.blocks("_").filter_map(Item::body).flat_map(|escape| &escape.0);
        let plain = body.0.iter().filter(|item| item.name != "_" && !meta.contains(&item.name.as_str()));
        let mut by_argument: BTreeMap<&Text, Vec<&Item>> = BTreeMap::new();
        plain.chain(escaped).for_each(|item| by_argument.entry(item.argument()).or_default().push(item));

        let mut fields = Vec::new();
        for (argument, items) in by_argument {
            let name = format_smolstr!("{name}.{argument}");
            let value = match items[..] {
                [only] if only.expression().is_some() => self.attribute(only, &name, environment),
                _ => self.in_item(items[0], &name, |follower| follower.nested_blocks(&items, &name, environment)),
            };
            if self.graph.is_null(value) != Some(true) {
                fields.push((argument.clone(), value));
            }
        }
        self.graph.object(fields)
    }

    fn nested_blocks(&mut self, items: &[&Item], name: &Text, environment: &Environment) -> Id {
        let lists: Vec<_> = items.iter().map(|item| self.blocks_of(item, name, environment)).collect();
        let mut blocks = Vec::new();
        for list in &lists {
            match self.graph.node(*list) {
                Node::Tuple(items) => blocks.extend(items.iter()),
                _ if lists.len() == 1 => return *list,
                _ => {
                    return self.graph.add(Node::List { name: "concat".into(), items: lists.into(), given: [].into() });
                }
            }
        }
        self.graph.tuple(blocks)
    }

    /// The list of blocks that one item stands for.
    fn blocks_of(&mut self, item: &Item, name: &Text, environment: &Environment) -> Id {
        let follow = |follower: &mut Self| match &item.content {
            Content::Block { body, .. } if item.name == "dynamic" => follower.dynamic(item, body, name, environment),
            Content::Block { labels, body } => {
                let labels: Vec<_> = labels.iter().map(|label| follower.graph.string(label.clone())).collect();
                let block = follower.labelled(&labels, body, name, environment);
                follower.graph.tuple([block])
            }
            // JSON may repeat a property, each time with one block or with several.
            Content::Attribute(expression) => match follower.follow(expression, environment) {
                block if matches!(follower.graph.node(block), Node::Object(_)) => follower.graph.tuple([block]),
                blocks => blocks,
            },
        };
        self.in_item(item, name, |follower| follower.deeper(follow)).unwrap_or(MISSING)
    }

    fn labelled(&mut self, labels: &[Id], body: &Body, name: &Text, environment: &Environment) -> Id {
        let block = self.body_without(body, &[], name, environment);
        if labels.is_empty() { block } else { self.graph.operation("labelled", &[labels, &[block]].concat()) }
    }

    fn dynamic(&mut self, item: &Item, body: &Body, name: &Text, environment: &Environment) -> Id {
        let content = body.blocks("content").find_map(Item::body);
        let (Some(collection), Some(content)) = (body.expression("for_each"), content) else { return self.fail_here() };
        body.0.iter().for_each(|setting| self.lines.add(setting));
        let iterator = body.word("iterator").unwrap_or(item.argument());
        let collection = self.follow(collection, environment);
        self.repeat(collection, Makes::List, environment, &mut |follower, environment, element| {
            let element = follower.graph.object([("key".into(), element.key), ("value".into(), element.value)]);
            let environment = environment.with(iterator.clone(), element);
            let labels = body.expression("labels").map(|labels| follower.follow(labels, &environment));
            Some(Pair::item(follower.labelled(labels.as_slice(), content, name, &environment)))
        })
    }
}
