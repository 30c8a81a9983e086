//! Finds the instances that a reference names, and the values that it reads from them.

use foldhash::{HashMap, HashMapExt};

use super::address::Address;
use super::{ReadError, Values};
use crate::plan::{Action, Effect, Kind, Referent, State, digests_without_noise};
use crate::value::{Digest, Path, Segment, Text, Value, segments};

pub struct Resolver<'a> {
    values: &'a Values<'a>,
    effects: &'a [Effect],
    state: &'a State,
    /// The resource that was read last. References come sorted, and many may read parts of its instances.
    resource: String,
    parsed: HashMap<&'a str, Value>,
}

impl<'a> Resolver<'a> {
    pub fn new(values: &'a Values, effects: &'a [Effect], state: &'a State) -> Self {
        Self { values, effects, state, resource: String::new(), parsed: HashMap::new() }
    }

    pub fn resolve(&mut self, reference: &str) -> Result<Vec<Referent>, ReadError> {
        let address = Address::parse(reference);
        let resource = &reference[..reference.len() - address.rest.len()];
        if self.resource != resource {
            resource.clone_into(&mut self.resource);
            self.parsed = HashMap::new();
        }
        let mut rest = segments(address.rest).peekable();
        let key = rest.next_if(|part| matches!(part, Segment::Key(_))).map_or("", Segment::text);
        let path: Path = rest.map(Segment::step).collect();
        let (mut wanted, mut path) = (&reference[..resource.len() + key.len()], path);
        let mut instances = self.instances(wanted);
        if instances.is_empty() && !key.is_empty() {
            // `a.b["id"]` reads an attribute when the resource has no instances.
            wanted = resource;
            path.insert(0, Segment::Key(key).step());
            instances = self.instances(wanted).into_iter().filter(|it| !it.ends_with(']')).collect();
        }
        self.values.budget.spend(instances.len())?;
        self.values.budget.copy(instances.iter().map(|instance| instance.len()).sum())?;
        Ok(instances.into_iter().map(|instance| (instance.clone(), self.read(instance, &path))).collect())
    }

    fn instances(&self, wanted: &str) -> Vec<&'a Text> {
        let prefix = wanted.split_once("[*]").map_or(wanted, |(before, _)| before);
        let effects = with_prefix(self.effects, |effect| &effect.address, prefix);
        let objects = with_prefix(&self.state.objects, |object| &object.address, prefix);
        let effects = effects.filter(|effect| effect.kind == Kind::Resource).map(|effect| &effect.address);
        let mut found: Vec<_> = effects.chain(objects.map(|object| &object.address)).collect();
        if prefix.len() < wanted.len() {
            found.retain(|instance| is_named_by(instance, wanted));
        }
        found.sort();
        found.dedup();
        found
    }

    /// `a.b[each.key].id` is listed as a reference to all of `a.b`, whose noise must not count.
    fn read(&mut self, instance: &'a Text, path: &Path) -> Vec<Digest> {
        let effect = self.effects.binary_search_by(|it| it.key().cmp(&(instance, Kind::Resource, "")));
        let whole = match effect.ok().map(|at| &self.effects[at]) {
            Some(effect) if matches!(effect.action, Action::Update | Action::Keep) => &effect.after,
            Some(_) => return Vec::new(),
            None => {
                let Some(object) = self.state.object(instance, "") else { return Vec::new() };
                self.parsed.entry(instance).or_insert_with(|| self.state.values(object).unwrap_or_default())
            }
        };
        let value = whole.at(path).unwrap_or(&Value::Null);
        digests_without_noise(value, Address::parse(instance).type_name, path, self.values.key)
    }
}

/// The entries whose address is `prefix`, or `prefix` with a key.
fn with_prefix<'a, T>(sorted: &'a [T], address: fn(&T) -> &Text, prefix: &str) -> impl Iterator<Item = &'a T> {
    let range = |start: &str, exact: bool| {
        let rest = &sorted[sorted.partition_point(|entry| address(entry).as_str() < start)..];
        let fits = |entry: &&T| if exact { address(entry) == start } else { address(entry).starts_with(start) };
        &rest[..rest.iter().take_while(fits).count()]
    };
    let keyed = if prefix.ends_with(']') { &[] } else { range(&[prefix, "["].concat(), false) };
    range(prefix, true).iter().chain(keyed)
}

fn is_named_by(instance: &str, wanted: &str) -> bool {
    let mut parts = segments(instance);
    segments(wanted).all(|want| parts.next().is_some_and(|part| part == want || want == Segment::Key("[*]")))
        && parts.all(|part| matches!(part, Segment::Key(_)))
}
