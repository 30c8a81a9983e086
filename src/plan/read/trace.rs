//! Follows references through module calls and outputs, to what they finally read.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use smol_str::format_smolstr;

use super::address::{Address, join};
use super::raw::{Module, ModuleCall, Raw};
use super::syntax::Syntax;
use super::{ReadError, Values};
use crate::plan::{Blocks, Inputs, Setting, Source, Term};
use crate::value::{Digest, DigestKey, Path, Segment, Step, Text, Value, lookup, segments, show_path, without_keys};

/// One module instance. `[*]` in its address stands for every instance of a call.
pub struct Scope<'a> {
    pub address: Text,
    pub module: &'a Module<'a>,
    caller: Option<(Rc<Scope<'a>>, &'a ModuleCall<'a>)>,
}

/// Where an expression stands: its module, and the `for_each` that `each.value` comes from.
#[derive(Clone)]
pub struct Place<'a> {
    pub scope: Rc<Scope<'a>>,
    pub for_each: Raw<'a>,
}

impl<'a> Place<'a> {
    pub fn within(scope: &Rc<Scope<'a>>) -> Self {
        Self { scope: scope.clone(), for_each: None }
    }

    fn key(&self, reference: &Text) -> (Text, usize, Text) {
        let for_each = if reference.starts_with("each.") { identity(self.for_each) } else { 0 };
        (self.scope.address.clone(), for_each, reference.clone())
    }
}

fn identity(raw: Raw) -> usize {
    raw.map_or(0, |raw| raw.get().as_ptr().addr())
}

/// The terms found so far, and the references that are still to be followed.
#[derive(Default)]
struct Search<'a> {
    terms: Vec<Term>,
    pending: Vec<(Place<'a>, Text)>,
}

pub struct Tracer<'a> {
    pub values: &'a Values<'a>,
    variables: &'a [(Text, Value)],
    scopes: HashMap<Text, Rc<Scope<'a>>>,
    syntax: HashMap<usize, Rc<Syntax>>,
    traced: HashMap<(Text, usize, Text), Source>,
    digests: HashMap<*const Value, Digest>,
    /// The module instances whose locals are read.
    pub local_scopes: BTreeSet<Text>,
    pub objects: HashSet<Text>,
    /// The ephemeral resources that are read, as their module instance and their address in it.
    ephemeral_resources: BTreeSet<(Text, Text)>,
    /// Short values by their digests, for the provider settings that reports show.
    pub short_values: HashMap<Digest, Value>,
}

impl<'a> Tracer<'a> {
    pub fn new(values: &'a Values, root: &'a Module, variables: &'a [(Text, Value)]) -> Self {
        let root = Rc::new(Scope { address: Text::default(), module: root, caller: None });
        Self {
            values,
            variables,
            scopes: [(Text::default(), root)].into_iter().collect(),
            syntax: HashMap::default(),
            traced: HashMap::default(),
            digests: HashMap::default(),
            local_scopes: BTreeSet::from([Text::default()]),
            objects: HashSet::default(),
            ephemeral_resources: BTreeSet::new(),
            short_values: HashMap::default(),
        }
    }

    /// The module instance at `address`, if the configuration still calls it.
    pub fn scope(&mut self, address: &str) -> Option<Rc<Scope<'a>>> {
        if let Some(scope) = self.scopes.get(address) {
            return Some(scope.clone());
        }
        let mut scope = self.scopes[""].clone();
        let mut parts = segments(address).peekable();
        while let (Some(_module), Some(name)) = (parts.next(), parts.next()) {
            let key = parts.next_if(|part| matches!(part, Segment::Key(_)));
            scope = self.child(&scope, name.text(), key)?;
        }
        Some(scope)
    }

    fn child(&mut self, parent: &Rc<Scope<'a>>, name: &str, key: Option<Segment>) -> Option<Rc<Scope<'a>>> {
        let call = parent.module.module_calls.get(name)?;
        let repeated = call.for_each_expression.or(call.count_expression).is_some();
        let key = key.map_or(if repeated { "[*]" } else { "" }, Segment::text);
        let address = Text::from(join(&parent.address, &format!("module.{name}{key}")));
        let scope = Scope { address: address.clone(), module: &call.module, caller: Some((parent.clone(), call)) };
        Some(self.scopes.entry(address).or_insert_with(|| Rc::new(scope)).clone())
    }

    fn parsed(&mut self, raw: Raw, read: fn(Value, &DigestKey) -> Syntax) -> Result<Rc<Syntax>, ReadError> {
        if let Some(syntax) = self.syntax.get(&identity(raw)) {
            return Ok(syntax.clone());
        }
        let syntax = Rc::new(read(self.values.parse(raw)?, self.values.key));
        if raw.is_some() {
            self.syntax.insert(identity(raw), syntax.clone());
        }
        Ok(syntax)
    }

    pub fn body(&mut self, raw: Raw, place: &Place<'a>) -> Result<Setting, ReadError> {
        let syntax = self.parsed(raw, Syntax::body)?;
        self.setting(&syntax, place)
    }

    pub fn expression(&mut self, raw: Raw, place: &Place<'a>) -> Result<Setting, ReadError> {
        let syntax = self.parsed(raw, Syntax::new)?;
        self.setting(&syntax, place)
    }

    fn setting(&mut self, syntax: &Syntax, place: &Place<'a>) -> Result<Setting, ReadError> {
        self.values.budget.spend(1)?;
        Ok(match syntax {
            Syntax::Constant(value, digest) => {
                self.remember(value, *digest);
                Setting::Expression(Source([Term::Constant { via: Text::default(), value: *digest }].into()))
            }
            Syntax::References(references) => Setting::Expression(match &references[..] {
                [only] => self.trace(place, only)?,
                _ => {
                    let mut terms = Vec::new();
                    for reference in references {
                        terms.extend_from_slice(&self.trace(place, reference)?.0);
                    }
                    self.source(terms)?
                }
            }),
            Syntax::Block(fields) => {
                let field = |(name, field): &(Text, Syntax)| Ok((name.clone(), self.setting(field, place)?));
                Setting::Block(fields.iter().map(field).collect::<Result<_, ReadError>>()?)
            }
            Syntax::Blocks(blocks) => {
                let each = blocks.iter().map(|block| self.setting(block, place)).collect::<Result<_, _>>()?;
                Setting::Blocks(Blocks::new(each))
            }
        })
    }

    fn source(&self, mut terms: Vec<Term>) -> Result<Source, ReadError> {
        self.values.budget.spend(terms.len())?;
        terms.sort();
        terms.dedup();
        Ok(Source(terms.into()))
    }

    pub fn ephemeral_resources(&mut self) -> Result<Vec<(Text, Setting)>, ReadError> {
        let mut found = BTreeMap::new();
        // An argument may read another ephemeral resource, which adds that one to the set.
        while let Some((module, resource)) = self.ephemeral_resources.pop_last() {
            let Some(scope) = self.scope(&module) else { continue };
            let Some(config) = scope.module.resources.get(&resource) else { continue };
            if let Entry::Vacant(entry) = found.entry(Text::from(join(&module, &resource))) {
                entry.insert(self.body(config.expressions, &Place { scope, for_each: config.for_each_expression })?);
            }
        }
        Ok(Vec::from_iter(found))
    }

    /// The source of every variable of each module in `local_scopes`.
    pub fn module_variables(&mut self) -> Result<Inputs, ReadError> {
        let mut inputs = Inputs::default();
        // An argument may read a local of the caller, which adds that module to the set.
        while let Some(address) = self.local_scopes.pop_last() {
            let Some(scope) = self.scope(&address).filter(|_| !inputs.variables.contains_key(&address)) else {
                continue;
            };
            let Some((_, call)) = scope.caller else {
                inputs
                    .variables
                    .insert(address, self.traced_variables(&scope, self.variables.iter().map(|(name, _)| name))?);
                continue;
            };
            if let Entry::Vacant(defaults) = inputs.defaults.entry(without_keys(&address).into()) {
                let names = scope.module.variables.keys().filter(|name| !call.expressions.contains_key(*name));
                defaults.insert(self.traced_variables(&scope, names)?);
            }
            inputs.variables.insert(address, self.traced_variables(&scope, call.expressions.keys())?);
        }
        Ok(inputs)
    }

    fn traced_variables(
        &mut self,
        scope: &Rc<Scope<'a>>,
        names: impl Iterator<Item = &'a Text>,
    ) -> Result<Vec<(Text, Source)>, ReadError> {
        let place = Place::within(scope);
        names.map(|name| Ok((name.clone(), self.trace(&place, &format_smolstr!("var.{name}"))?))).collect()
    }

    fn trace(&mut self, place: &Place<'a>, reference: &Text) -> Result<Source, ReadError> {
        let key = place.key(reference);
        if let Some(source) = self.traced.get(&key) {
            self.values.budget.copy(source.0.iter().map(Term::size).sum())?;
            return Ok(source.clone());
        }
        let mut search = Search::default();
        self.follow(place, reference, &mut search)?;
        // A module's argument may read that module's own outputs, so references can form a cycle.
        let mut seen = HashSet::default();
        while let Some((place, reference)) = search.pending.pop() {
            self.values.budget.spend(1)?;
            if seen.insert(place.key(&reference)) {
                self.follow(&place, &reference, &mut search)?;
            }
        }
        let source = self.source(search.terms)?;
        self.values.budget.copy(source.0.iter().map(Term::size).sum())?;
        self.traced.insert(key, source.clone());
        Ok(source)
    }

    fn follow(&mut self, place: &Place<'a>, reference: &Text, search: &mut Search<'a>) -> Result<(), ReadError> {
        let scope = &place.scope;
        self.values.budget.copy(scope.address.len() + reference.len())?;
        let mut parts = segments(reference).peekable();
        let (head, name) = (parts.next().map_or("", Segment::text), parts.next().map_or("", Segment::text));
        match head {
            "var" => return self.variable(scope, name, parts.map(Segment::step).collect(), search),
            "module" => {
                let key = parts.next_if(|part| matches!(part, Segment::Key(_)));
                let (wanted, part) = (parts.next().map(Segment::step), parts.map(Segment::step).collect::<Path>());
                let Some(child) = self.child(scope, name, key) else {
                    search.terms.push(Term::Other(reference.clone()));
                    return Ok(());
                };
                let outputs = &child.module.outputs;
                let named = if let Some(Step::Key(name)) = &wanted { outputs.get_key_value(name) } else { None };
                for (output, config) in named.into_iter().chain(outputs.iter().take_while(|_| named.is_none())) {
                    let via = format!("module.{name}.{output}").into();
                    let syntax = self.parsed(config.expression, Syntax::new)?;
                    self.enter(&syntax, &Place::within(&child), via, &part, search);
                }
            }
            // `each.key` and `count.index` need no tracing: the instance's address fixes them.
            "each" if name == "value" && place.for_each.is_some() => {
                let syntax = self.parsed(place.for_each, Syntax::new)?;
                self.enter(&syntax, &Place::within(scope), "each.value".into(), &[], search);
                if reference != "each.value" {
                    search.terms.push(Term::Other(reference.clone()));
                }
            }
            // The JSON leaves out the `for_each` of a provider, as it does locals.
            "local" | "each" if head == "local" || name == "value" => {
                self.local_scopes.insert(scope.address.clone());
                search.terms.push(Term::Local { module: scope.address.clone(), name: reference.clone() });
            }
            "ephemeral" => {
                let resource = Address::parse(reference).resource;
                self.ephemeral_resources.insert((scope.address.clone(), resource.into()));
                search.terms.push(Term::Other(reference.clone()));
            }
            "each" | "count" | "self" | "path" | "terraform" | "tofu" => {
                search.terms.push(Term::Other(reference.clone()));
            }
            _ => {
                let object = Text::from(join(&scope.address, reference));
                self.objects.insert(object.clone());
                search.terms.push(Term::Object(object));
            }
        }
        Ok(())
    }

    fn variable(
        &mut self,
        scope: &Scope<'a>,
        name: &str,
        part: Path,
        search: &mut Search<'a>,
    ) -> Result<(), ReadError> {
        let declared = scope.module.variables.get(name);
        let Some((parent, call)) = &scope.caller else {
            search.terms.push(match lookup(self.variables, name) {
                Some(value) if !declared.is_some_and(|variable| variable.ephemeral) => {
                    let value = self.digest_at(value, &part);
                    Term::Variable { name: name.into(), part: show_path(&part).into(), value }
                }
                _ => Term::Other(format!("ephemeral.var.{name}").into()),
            });
            return Ok(());
        };
        let syntax = match call.expressions.get(name) {
            Some(argument) => self.parsed(Some(argument), Syntax::new)?,
            None => self.parsed(declared.and_then(|variable| variable.default), Syntax::constant)?,
        };
        let place = Place { scope: parent.clone(), for_each: call.for_each_expression };
        self.enter(&syntax, &place, format!("var.{name}").into(), &part, search);
        Ok(())
    }

    /// `part` narrows only a constant: an expression may reshape what it refers to.
    fn enter(&mut self, syntax: &Syntax, place: &Place<'a>, via: Text, part: &[Step], search: &mut Search<'a>) {
        match syntax {
            Syntax::Constant(value, digest) => {
                self.remember(value, *digest);
                let value = if part.is_empty() { *digest } else { self.digest_at(value, part) };
                search.terms.push(Term::Constant { via, value });
            }
            Syntax::References(references) => {
                search
                    .terms
                    .extend((!part.is_empty()).then(|| Term::Other(format_smolstr!("its part {}", show_path(part)))));
                search.pending.extend(references.iter().map(|reference| (place.clone(), reference.clone())));
            }
            Syntax::Block(_) | Syntax::Blocks(_) => {}
        }
    }

    fn digest_at(&mut self, value: &Value, part: &[Step]) -> Digest {
        let value = value.at(part).unwrap_or(value);
        let digest = || self.values.key.value(value);
        // Each instance of a module reads the same `for_each` map, which lives as long as the tracer.
        let digest = if value.is_object() || !value.items().is_empty() {
            *self.digests.entry(std::ptr::from_ref(value)).or_insert_with(digest)
        } else {
            digest()
        };
        self.remember(value, digest);
        digest
    }

    fn remember(&mut self, value: &Value, digest: Digest) {
        let short = |value: &Value| matches!(value, Value::String(text) | Value::Number(text) if text.len() <= 256);
        if short(value) || matches!(value.items(), [first] if short(first)) {
            self.short_values.entry(digest).or_insert_with(|| value.clone());
        }
    }
}
