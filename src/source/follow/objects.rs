//! The resources and data sources of a plan, and their values as the apply will find them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::plan::{Action, Address, Effect, Kind, Object, Observed, Outline, digests_without_noise, reference};
use crate::value::{DigestKey, Path, Segment, Step, Text, Value, segments};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InstanceId(usize);

/// A module instance that has objects.
#[derive(Clone, Copy)]
pub struct ModuleId(usize);

pub const ROOT_MODULE: ModuleId = ModuleId(0);

/// One step into an object's value.
#[derive(Clone)]
pub enum Part {
    Step(Step),
    /// The following steps apply to each element.
    Each,
    /// What a splat makes of it: a list stays, null is an empty one, and anything else is a list of one.
    AsList,
    /// What `for` binds its first name to. An array may be a set, whose members are their own keys.
    Keys,
    Length,
}

pub struct Instance<'a> {
    pub address: &'a Text,
    pub key: Option<Step>,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Effect(&'a Effect),
    State(&'a Object),
}

#[derive(Default)]
struct ModuleInstance<'a> {
    address: &'a str,
    resources: HashMap<&'a str, Vec<InstanceId>>,
    calls: HashMap<Text, BTreeMap<Option<Step>, ModuleId>>,
}

pub struct Objects<'a> {
    plan: &'a Outline,
    modules: Vec<ModuleInstance<'a>>,
    by_address: HashMap<&'a str, ModuleId>,
    instances: Vec<Instance<'a>>,
    parsed: HashMap<InstanceId, Value>,
}

/// One call in a module instance's address.
pub struct CallStep<'a> {
    pub name: &'a str,
    pub key: Option<Step>,
}

pub fn calls_in(module: &str) -> impl Iterator<Item = CallStep<'_>> {
    let mut parts = segments(module).peekable();
    std::iter::from_fn(move || {
        let name = parts.nth(1)?.text();
        Some(CallStep { name, key: parts.next_if(|part| matches!(part, Segment::Key(_))).map(Segment::step) })
    })
}

pub fn instance_key(address: &Address) -> Option<Step> {
    segments(address.rest).next().map(Segment::step)
}

impl<'a> Objects<'a> {
    /// What the plan removes is left out, since no expression can read it.
    pub fn of(plan: &'a Outline) -> Self {
        let mut objects = Self {
            plan,
            modules: vec![ModuleInstance::default()],
            by_address: HashMap::default(),
            instances: Vec::new(),
            parsed: HashMap::default(),
        };
        let is_object = |it: &&Effect| matches!(it.kind, Kind::Resource | Kind::Deferred) && it.variant.is_empty();
        let changed: BTreeMap<_, _> = plan.effects.iter().filter(is_object).map(|it| (&it.address, it)).collect();
        for effect in changed.values().filter(|it| !matches!(it.action, Action::Delete | Action::Forget)) {
            objects.add(&effect.address, Source::Effect(effect));
        }
        for object in plan.state.objects.iter().filter(|it| it.deposed.is_empty() && !changed.contains_key(&it.address))
        {
            objects.add(&object.address, Source::State(object));
        }
        objects
    }

    fn add(&mut self, address: &'a Text, source: Source<'a>) {
        let parts = Address::parse(address);
        let module = self.module(parts.module);
        self.modules[module.0].resources.entry(parts.resource).or_default().push(InstanceId(self.instances.len()));
        self.instances.push(Instance { address, key: instance_key(&parts), source });
    }

    fn module(&mut self, address: &'a str) -> ModuleId {
        if let Some(known) = self.by_address.get(address) {
            return *known;
        }
        let mut module = ROOT_MODULE;
        for call in calls_in(address) {
            let next = ModuleId(self.modules.len());
            module = *self.modules[module.0].calls.entry(call.name.into()).or_default().entry(call.key).or_insert(next);
            if module.0 == next.0 {
                self.modules.push(ModuleInstance::default());
            }
        }
        self.modules[module.0].address = address;
        self.by_address.insert(address, module);
        module
    }

    pub fn instances_of_call(&self, module: ModuleId, name: &str) -> Option<&BTreeMap<Option<Step>, ModuleId>> {
        self.modules[module.0].calls.get(name)
    }

    pub fn address_of(&self, module: ModuleId) -> &'a str {
        self.modules[module.0].address
    }

    pub fn instances_of(&self, module: ModuleId, resource: &str) -> &[InstanceId] {
        self.modules[module.0].resources.get(resource).map_or(&[], Vec::as_slice)
    }

    pub fn instance(&self, id: InstanceId) -> &Instance<'a> {
        &self.instances[id.0]
    }

    fn exists_already(&self, id: InstanceId) -> bool {
        match self.instance(id).source {
            Source::Effect(effect) => matches!(effect.action, Action::Keep | Action::Update),
            Source::State(_) => true,
        }
    }

    /// `None` for a resource.
    pub fn is_deferred_read(&self, id: InstanceId) -> Option<bool> {
        Address::parse(self.instance(id).address).is_data().then(|| !self.exists_already(id))
    }

    pub fn read(&mut self, id: InstanceId, path: &[Part]) -> Value {
        let whole = match self.instance(id).source {
            Source::Effect(effect) => &effect.after,
            Source::State(object) => {
                self.parsed.entry(id).or_insert_with(|| self.plan.state.values(object).unwrap_or_default())
            }
        };
        match path {
            // Only one version of the provider may have the attribute.
            [Part::Step(Step::Key(name)), ..] if whole.is_object() && whole.get(name).is_none() => Value::Null,
            _ => part_of(whole, path),
        }
    }

    pub fn observe(&mut self, id: InstanceId, path: &[Part], key: &DigestKey) -> Observed {
        let value = self.read(id, path);
        let is_unknown = value.has_unknown();
        if is_unknown && !self.exists_already(id) {
            return Observed::Unknown(Vec::new());
        }
        let step = |part: &Part| if let Part::Step(step) = part { Some(step.clone()) } else { None };
        let digests = match path.iter().map(step).collect::<Option<Path>>() {
            Some(path) => {
                digests_without_noise(&value, Address::parse(self.instance(id).address).type_name, &path, key)
            }
            None => vec![key.value(&value)],
        };
        if is_unknown { Observed::Unknown(digests) } else { Observed::Known(digests) }
    }
}

fn part_of(value: &Value, path: &[Part]) -> Value {
    let Some((first, rest)) = path.split_first().filter(|_| *value != Value::Unknown) else { return value.clone() };
    let fields = value.fields().iter();
    match (first, value) {
        (Part::Step(step), _) => match child(value, step) {
            Some(child) => part_of(child, rest),
            None => Value::object([("(missing)".into(), Value::Null)]),
        },
        (Part::Each, Value::Array(items)) => Value::Array(items.iter().map(|item| part_of(item, rest)).collect()),
        (Part::Each, Value::Object(_)) => {
            Value::Object(fields.map(|(key, it)| (key.clone(), part_of(it, rest))).collect())
        }
        (Part::AsList, Value::Array(_)) => part_of(value, rest),
        (Part::AsList, Value::Null) => part_of(&Value::Array(Vec::new()), rest),
        (Part::AsList, _) => part_of(&Value::Array(vec![value.clone()]), rest),
        (Part::Keys, Value::Object(_)) => Value::Array(fields.map(|(key, _)| Value::String(key.clone())).collect()),
        (Part::Length, _) => Value::Number((value.items().len() + fields.len()).to_string().into()),
        (Part::Each | Part::Keys, _) => value.clone(),
    }
}

/// Terraform converts a key to the type that the collection needs.
fn child<'v>(value: &'v Value, step: &Step) -> Option<&'v Value> {
    match (value, step) {
        (Value::Array(items), Step::Key(key)) => items.get(key.parse::<usize>().ok()?),
        (Value::Object(_), Step::Index(index)) => value.get(&index.to_string()),
        _ => value.child(step),
    }
}

/// `.tags["Name"]`, or `.rule[*].id`.
pub fn show(path: &[Part]) -> String {
    let mut shown = String::new();
    for (depth, part) in path.iter().enumerate() {
        match part {
            Part::Step(step) if depth == 0 => shown = reference("", std::slice::from_ref(step)),
            Part::Step(Step::Key(key)) => shown += &format!("[{}]", serde_json::Value::from(key.as_str())),
            Part::Step(Step::Index(index)) => shown += &format!("[{index}]"),
            Part::Each => shown += "[*]",
            Part::AsList => shown += ".(as a list)",
            Part::Keys => shown += ".(keys)",
            Part::Length => shown += ".(length)",
        }
    }
    shown
}
