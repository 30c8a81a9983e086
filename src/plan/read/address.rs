//! The parts of a resource's address.

use crate::value::{Segment, Step, segments};

pub struct Address<'a> {
    /// The module instance, or `""`.
    pub module: &'a str,
    /// `data.TYPE.NAME` or `TYPE.NAME`, as the module's configuration lists it.
    pub resource: &'a str,
    pub type_name: &'a str,
    /// What follows the name: an instance key and, in a reference, a path.
    pub rest: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(address: &'a str) -> Self {
        let start = |part: &str| part.as_ptr().addr() - address.as_ptr().addr();
        let mut names = segments(address).filter(|segment| matches!(segment, Segment::Name(_))).map(Segment::text);
        let mut next = || names.next().unwrap_or(&address[address.len()..]);
        let mut first = next();
        while first == "module" {
            next();
            first = next();
        }
        let type_name = if matches!(first, "data" | "ephemeral" | "action") { next() } else { first };
        let name = next();
        let end = start(name) + name.len();
        let module = address[..start(first)].trim_end_matches('.');
        Self { module, resource: &address[start(first)..end], type_name, rest: &address[end..] }
    }

    pub fn is_data(&self) -> bool {
        self.resource.starts_with("data.")
    }
}

pub fn join(module: &str, rest: &str) -> String {
    if module.is_empty() { rest.to_owned() } else { [module, rest].join(".") }
}

/// A provider's source address without the default registry hosts, which count as one.
pub fn provider_source(name: &str) -> &str {
    ["registry.terraform.io/", "registry.opentofu.org/"].iter().find_map(|host| name.strip_prefix(host)).unwrap_or(name)
}

/// A reference to `path` in a resource. Keys below the attribute are data, so they are quoted, and
/// can be concealed as instance keys are.
pub fn reference(resource: &str, path: &[Step]) -> String {
    let part = |(depth, step): (usize, &Step)| match step {
        Step::Key(name) if depth == 0 => format!(".{name}"),
        Step::Key(key) => format!("[{}]", serde_json::Value::from(key.as_str())),
        Step::Index(index) => format!("[{index}]"),
    };
    path.iter().enumerate().map(part).fold(resource.to_owned(), |reference, part| reference + &part)
}
