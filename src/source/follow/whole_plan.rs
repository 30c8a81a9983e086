//! Blocks that act on an apply from any module, whether or not an effect refers to them.

use foldhash::HashMap;

use super::Follower;
use super::scopes::ScopeId;
use crate::source::syntax::{Access, Body, Content, Expression, Item, Kind};
use crate::value::Text;

#[derive(Default)]
pub struct WholePlan {
    /// By the address without keys that each may remove.
    pub removed: HashMap<Text, Vec<RemovedBlock>>,
    /// Sorted addresses, without keys.
    pub ephemeral_resources: Vec<Text>,
}

#[derive(Clone, Copy)]
pub struct RemovedBlock {
    pub scope: ScopeId,
    /// An index into the module's `removed`.
    pub index: usize,
}

impl Follower<'_> {
    pub(super) fn scan_every_module(&mut self) {
        for key in self.scopes.modules_that_may_have(&["removed", "ephemeral"]) {
            let address: String =
                key.split('.').filter(|name| !name.is_empty()).map(|name| format!("module.{name}.")).collect();
            let Some(scope) = self.scopes_along(&address).pop() else { continue };
            let module = self.scopes.module_of(scope);
            let ephemeral = module.ephemeral_resources().map(|name| Text::from(format!("{address}{name}")));
            self.whole_plan.ephemeral_resources.extend(ephemeral);
            for (index, block) in module.removed.iter().enumerate() {
                let Some(from) = block.expression("from").and_then(dotted_name) else { continue };
                // Terraform also runs the provisioners for the address as it is written, from the root module.
                let mut addresses = vec![format!("{address}{from}").into(), from];
                addresses.dedup();
                for address in addresses {
                    self.whole_plan.removed.entry(address).or_default().push(RemovedBlock { scope, index });
                }
            }
        }
        self.whole_plan.ephemeral_resources.sort();
    }
}

/// `module.a.aws_vpc.b`, without any keys in brackets.
fn dotted_name(reference: &Expression) -> Option<Text> {
    let Kind::Traversal { start, steps } = reference.unquoted()?.kind else { return None };
    let names = steps.iter().filter_map(|step| if let Access::Key(key) = step { key.word() } else { None });
    Some(start.word().into_iter().chain(names).map(Text::as_str).collect::<Vec<_>>().join(".").into())
}

/// The blocks and the names of the settings in a body, sorted. It leaves out all values, since they are keys.
pub fn outline_of(body: &Body) -> String {
    let item = |item: &Item| match &item.content {
        Content::Attribute(_) => item.name.to_string(),
        Content::Block { labels, body } => format!("{} {} {{{}}}", item.name, labels.join(" "), outline_of(body)),
    };
    let mut items: Vec<_> = body.0.iter().map(item).collect();
    items.sort();
    items.join(" ")
}
