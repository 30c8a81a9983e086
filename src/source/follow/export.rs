//! Turns the nodes that effects use into forms, in which every value is a digest.

use foldhash::{HashMap, HashSet};
use smol_str::format_smolstr;

use super::Follower;
use super::effects::FollowedEffect;
use super::graph::{Holder, Id, MISSING, Node, Position};
use super::objects::{InstanceId, Part, show};
use super::scopes::Which;
use crate::plan::{
    Argument, Code, EffectCode, FORMS_VERSION, Form, FormId, Place, ProviderArgument, ProviderCode, Purpose, Read,
    Shape,
};
use crate::value::{Digest, DigestKey, Text, Value};

/// Equal forms and places are kept once: most instances of a resource share most of theirs.
struct Exporter {
    key: DigestKey,
    forms: Vec<Form>,
    places: Vec<Place>,
    form_ids: HashMap<Form, FormId>,
    place_ids: HashMap<Place, u32>,
    exported: HashMap<Id, FormId>,
    string_digests: HashMap<Text, Digest>,
    /// The data sources that forms read, and those of them whose arguments are not exported yet.
    reads: HashSet<InstanceId>,
    deferred_reads_left: Vec<InstanceId>,
    other_reads_left: Vec<InstanceId>,
}

pub fn code(follower: &mut Follower, effects: &[FollowedEffect]) -> Code {
    let mut exporter = Exporter {
        key: DigestKey::public(),
        forms: Vec::new(),
        places: Vec::new(),
        form_ids: HashMap::default(),
        place_ids: HashMap::default(),
        exported: HashMap::default(),
        string_digests: HashMap::default(),
        reads: HashSet::default(),
        deferred_reads_left: Vec::new(),
        other_reads_left: Vec::new(),
    };
    let mut providers = Vec::new();
    // Those that exporting adds belong to no effect.
    for index in 0..follower.providers.followed.len() {
        let provider = &follower.providers.followed[index];
        let mut code = ProviderCode { key: provider.key.clone(), settings: Vec::new() };
        for setting in provider.settings.clone() {
            let form = exporter.form(follower, setting.value);
            let account = setting.account.map(|account| exporter.form(follower, account));
            code.settings.push(ProviderArgument { path: setting.path, form, account });
        }
        providers.push(code);
    }

    let mut exported: Vec<_> =
        effects.iter().map(|effect| EffectCode { arguments: Vec::new(), provider: effect.provider }).collect();
    let mut export = |exporter: &mut Exporter, follower: &mut Follower, is_wanted: fn(Purpose) -> bool| {
        for (effect, code) in effects.iter().zip(&mut exported) {
            for argument in effect.arguments.iter().filter(|argument| is_wanted(argument.purpose)) {
                let form = exporter.form(follower, argument.value);
                code.arguments.push(Argument { path: argument.path.clone(), purpose: argument.purpose, form });
            }
        }
    };
    let mut reads = Vec::new();
    export(&mut exporter, follower, |purpose| purpose != Purpose::Known);
    while let Some(instance) = exporter.deferred_reads_left.pop() {
        reads.push(exporter.read(follower, instance));
    }
    let lasting_forms = exporter.forms.len();
    export(&mut exporter, follower, |purpose| purpose == Purpose::Known);
    while let Some(instance) = exporter.deferred_reads_left.pop().or_else(|| exporter.other_reads_left.pop()) {
        reads.push(exporter.read(follower, instance));
    }
    reads.sort_by(|a, b| a.instance.cmp(&b.instance));
    exported.iter_mut().for_each(EffectCode::sort);

    Code {
        version: FORMS_VERSION,
        has_files: follower.files.has_checkout(),
        forms: exporter.forms,
        lasting_forms,
        places: exporter.places,
        effects: exported,
        providers,
        reads,
        ephemeral_resources: follower.whole_plan.ephemeral_resources.clone(),
        lines: follower.lines.digests(),
    }
}

impl Exporter {
    fn read(&mut self, follower: &mut Follower, instance: InstanceId) -> Read {
        let instance = follower.objects.instance(instance).address;
        let arguments = follower.arguments_of_read(instance);
        Read { instance: instance.clone(), arguments: self.form(follower, arguments) }
    }

    fn form(&mut self, follower: &mut Follower, id: Id) -> FormId {
        if let Some(known) = self.exported.get(&id) {
            return *known;
        }
        let position = follower.graph.position_of(id);
        let form = follower.at(position, |follower| follower.deeper(|follower| self.with_settled(follower, id)));
        let form = form.unwrap_or(FormId(0));
        self.exported.insert(id, form);
        form
    }

    fn with_settled(&mut self, follower: &mut Follower, id: Id) -> FormId {
        let form = self.form_anew(follower, id);
        let Some(settled) = follower.settle(id) else { return form };
        let parts = vec![self.form(follower, settled), form];
        let place = self.place(follower, follower.graph.position_of(id));
        self.intern(Form { shape: Shape::Settled, parts, place })
    }

    fn form_anew(&mut self, follower: &mut Follower, id: Id) -> FormId {
        let node = follower.graph.node(id).clone();
        let mut parts = node.parts();
        let operation = |name: &str| Shape::Operation(name.into());
        let shape = match node {
            Node::Scalar(value) | Node::Joined { text: value, .. } => Shape::Value(self.digest(&value)),
            Node::Missing => operation("missing"),
            Node::Template(_) => operation("template"),
            Node::Tuple(_) => operation("[]"),
            Node::Conditional { .. } => operation("?:"),
            Node::Depends { .. } => operation("depends on"),
            Node::Element { .. } => operation("[key]"),
            Node::Merge(_) => operation("merge"),
            Node::List { name, .. } => operation(&format!("list by {name}")),
            Node::Operation { name, .. } => Shape::Operation(name),
            Node::File { name, content, .. } => Shape::File { name, content },
            Node::NamedFiles(_) => Shape::NamedFiles,
            Node::EphemeralVariable(name) => Shape::EphemeralVariable(name),
            Node::Converted { to, .. } => {
                parts.push(to.form);
                operation("convert")
            }
            Node::Attribute { instance, path } => return self.attribute(follower, instance, &path),
            Node::Object(fields) => {
                parts.clear();
                for field in fields.iter() {
                    let position = follower.graph.position_of(if field.value == MISSING { id } else { field.value });
                    let key = follower.at(position, |follower| follower.graph.string(field.key.clone()));
                    let value = field.condition.map(|it| follower.graph.operation("only if", &[it, field.value]));
                    parts.extend([key, value.unwrap_or(field.value)]);
                }
                operation("{}")
            }
            Node::Outputs(scope) => {
                let module = follower.scopes.module_of(scope);
                let output = |name: &Text| (name.clone(), follower.refer_to(scope, &format_smolstr!("output.{name}")));
                let outputs: Vec<_> = module.outputs.iter().map(output).collect();
                let object = follower.graph.object(outputs);
                return self.form(follower, object);
            }
            Node::Instances(call) => {
                parts = vec![follower.repetition_of_call(&call), follower.outputs(&call, Which::Any)];
                operation("instances of")
            }
        };
        let parts = parts.into_iter().map(|part| self.form(follower, part)).collect();
        let place = self.place(follower, follower.graph.position_of(id));
        self.intern(Form { shape, parts, place })
    }

    /// Every reference to it shares one node, so the node's position says nothing.
    fn attribute(&mut self, follower: &mut Follower, instance: InstanceId, path: &[Part]) -> FormId {
        match follower.objects.is_deferred_read(instance).filter(|_| self.reads.insert(instance)) {
            Some(true) => self.deferred_reads_left.push(instance),
            Some(false) => self.other_reads_left.push(instance),
            None => {}
        }
        let shape = Shape::Attribute {
            instance: follower.objects.instance(instance).address.clone(),
            path: show(path).into(),
            value: follower.objects.observe(instance, path, &self.key),
        };
        let place = self.place(follower, Position::default());
        self.intern(Form { shape, parts: Vec::new(), place })
    }

    fn intern(&mut self, form: Form) -> FormId {
        let next = FormId(self.forms.len() as u32);
        *self.form_ids.entry(form).or_insert_with_key(|form| {
            self.forms.push(form.clone());
            next
        })
    }

    fn digest(&mut self, value: &Value) -> Digest {
        match value {
            Value::String(text) => *self.string_digests.entry(text.clone()).or_insert_with(|| self.key.value(value)),
            _ => self.key.value(value),
        }
    }

    fn place(&mut self, follower: &Follower, position: Position) -> u32 {
        let place = match follower.graph.holder(position) {
            Holder::Nothing => Place::Nowhere,
            Holder::RootVariable(name) => Place::RootVariable(name.clone()),
            Holder::Code { name, file } => Place::Code { name: name.clone(), file: file.clone(), line: position.line },
        };
        let next = self.places.len() as u32;
        *self.place_ids.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            next
        })
    }
}
