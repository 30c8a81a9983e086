//! Replaces secrets with keyed digests. Concealing twice changes nothing, so two plans can be
//! concealed alike after each was read alone.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::secrets::{Filter, Scanner};
use super::{Effect, EffectCode, Plan, Saved, SecretIndex, Setting, Shape, Source, Term};
use crate::rules::{Equivalence, FIRST_EDITION, Rules};
use crate::value::document::Format;
use crate::value::{DigestKey, Path, Secret, Segment, Step, Text, Value, segments};

/// Starts the text that stands for a secret key. 32 hex digits follow.
const TOKEN: char = '\0';
const TOKEN_LENGTH: usize = 33;

pub fn is_token(key: &str) -> bool {
    key.len() == TOKEN_LENGTH && key.starts_with(TOKEN)
}

/// An address or a reference as people may see it.
pub fn without_tokens(address: &str) -> Cow<'_, str> {
    if !address.contains(TOKEN) {
        return address.into();
    }
    let mut parts = address.split(TOKEN);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |shown, part| shown + "(sensitive)" + part.get(TOKEN_LENGTH - 1..).unwrap_or_default()).into()
}

pub(super) fn holds_secret(value: &Value) -> bool {
    value.any(&|value| matches!(value, Value::Secret(_)) || value.fields().iter().any(|(key, _)| is_token(key)))
}

/// The paths that a plan marks as sensitive. None lies below another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks(BTreeSet<Path>);

impl Marks {
    pub fn new(paths: impl IntoIterator<Item = Path>) -> Self {
        let mut paths: Vec<_> = paths.into_iter().collect();
        paths.sort();
        paths.dedup_by(|later, earlier| later.starts_with(earlier));
        Self(paths.into_iter().collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::new(self.0.union(&other.0).cloned())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter()
    }

    /// The marked paths that start with this attribute.
    pub fn within(&self, attribute: &str) -> impl Iterator<Item = &Path> + use<'_> {
        let first = vec![Step::Key(attribute.into())];
        self.0.range(first.clone()..).take_while(move |path| path.starts_with(&first))
    }

    /// Whether some marked path starts with this attribute.
    pub fn any_within(&self, attribute: &str) -> bool {
        // Most resources have a few marks and many attributes, and a search by key has to build the key.
        if self.0.len() > 8 {
            return self.within(attribute).next().is_some();
        }
        self.paths().any(|path| matches!(path.first(), Some(Step::Key(key)) if key == attribute))
    }

    /// How many steps of `path` lead to a marked node, if it passes through one.
    pub fn depth_in(&self, path: &[Step]) -> Option<usize> {
        (0..=path.len()).find(|depth| self.0.contains(&path[..*depth]))
    }
}

pub struct Concealer<'a> {
    key: &'a DigestKey,
    scanner: Scanner<'a>,
}

impl<'a> Concealer<'a> {
    pub fn new(key: &'a DigestKey, secrets: &'a SecretIndex) -> Self {
        Self { key, scanner: Scanner::new(key, secrets, None) }
    }

    pub(super) fn with_filter(key: &'a DigestKey, secrets: &'a SecretIndex, filter: Filter) -> Self {
        Self { key, scanner: Scanner::new(key, secrets, Some(filter)) }
    }

    /// Conceals every copy of a secret.
    pub fn plan(&self, plan: &mut Plan) {
        plan.effects.iter_mut().for_each(|effect| self.effect(effect));
        plan.effects.sort_by(|a, b| a.key().cmp(&b.key()));
        for config in &mut plan.configs {
            self.address(&mut config.module);
            config.settings.sources_mut(&mut |source| self.source(source));
            for (_, settings) in &mut config.provisioners {
                settings.sources_mut(&mut |source| self.source(source));
            }
        }
        for provider in &mut plan.providers {
            for setting in &mut provider.settings {
                self.source(&mut setting.source);
                setting.shown.iter_mut().for_each(|shown| self.copies(shown, false));
            }
            provider.callers.iter_mut().chain(&mut provider.targets).for_each(|(_, value)| self.copies(value, false));
        }
        let inputs = &mut plan.inputs;
        inputs.variables.values_mut().flatten().for_each(|(_, source)| self.source(source));
        self.rekey(&mut inputs.variables);
        inputs.referents.values_mut().for_each(|instances| self.resort(instances));
        self.rekey(&mut inputs.referents);
        inputs.relevant.iter_mut().for_each(|reference| self.address(reference));
        inputs.relevant.sort();
        for (_, settings) in &mut inputs.ephemeral_resources {
            settings.sources_mut(&mut |source| self.source(source));
        }
        self.resort(&mut inputs.ephemeral_resources);
        plan.failing_checks.iter_mut().for_each(|(_, messages)| self.copies(messages, false));
        self.resort(&mut plan.failing_checks);
        self.resort(&mut plan.drifted);
        plan.check_reads.iter_mut().for_each(|address| self.address(address));
        plan.check_reads.sort();
        plan.saved.iter_mut().for_each(|saved| self.saved(saved));
    }

    fn saved(&self, saved: &mut Saved) {
        for setting in saved.state.iter_mut().flat_map(|state| &mut state.settings) {
            setting.shown.take_if(|shown| self.is_secret(shown));
        }
        let Ok(code) = &mut saved.code else { return };
        for form in &mut code.forms {
            match &mut form.shape {
                Shape::Attribute { instance, path, .. } => [instance, path].into_iter().for_each(|it| self.address(it)),
                Shape::File { name, .. } if self.is_secret(name) => *name = "(sensitive)".into(),
                _ => {}
            }
        }
        code.reads.iter_mut().for_each(|read| self.address(&mut read.instance));
        code.reads.sort_by(|a, b| a.instance.cmp(&b.instance));
        let arguments = code.effects.iter_mut().flat_map(|effect| &mut effect.arguments);
        arguments.for_each(|argument| self.path(&mut argument.path, true));
        code.effects.iter_mut().for_each(EffectCode::sort);
        let settings = code.providers.iter_mut().flat_map(|provider| &mut provider.settings);
        settings.for_each(|setting| self.path(&mut setting.path, true));
    }

    /// Conceals its keys as those of the value are.
    fn path(&self, path: &mut Path, has_schema: bool) {
        let mut in_block = has_schema;
        for (depth, step) in path.iter_mut().enumerate() {
            if let Step::Key(key) = step {
                self.copied_key(key, in_block, depth);
            }
            in_block = matches!(step, Step::Index(_));
        }
    }

    fn resort<T>(&self, by_address: &mut [(Text, T)]) {
        by_address.iter_mut().for_each(|(address, _)| self.address(address));
        by_address.sort_by(|a, b| a.0.cmp(&b.0));
    }

    fn rekey<T>(&self, by_address: &mut BTreeMap<Text, T>) {
        let secret: Vec<_> =
            by_address.extract_if(.., |address, _| self.concealed_address(address).is_some()).collect();
        by_address.extend(secret.into_iter().filter_map(|(address, it)| Some((self.concealed_address(&address)?, it))));
    }

    fn effect(&self, effect: &mut Effect) {
        let schema = effect.has_schema();
        self.address(&mut effect.address);
        self.address(&mut effect.variant);
        effect.previous_address.iter_mut().for_each(|address| self.address(address));
        let values = [&mut effect.before, &mut effect.after].into_iter();
        values.chain(&mut effect.importing).chain(&mut effect.identity).for_each(|value| self.copies(value, schema));
        let mark = |mut path: Path| {
            self.path(&mut path, schema);
            path
        };
        effect.marks = Marks::new(std::mem::take(&mut effect.marks.0).into_iter().map(mark));
    }

    /// Conceals what `marks` covers and, if there is any, the strings that the provider computed:
    /// they may be derived from it in ways that no scan finds.
    pub fn marked(&self, effect: &mut Effect, marks: Marks, settings: &Setting) {
        let schema = effect.has_schema();
        let holds_value = |path: &Path| {
            let ends = [&effect.before, &effect.after];
            ends.iter().filter_map(|end| end.at(path)).any(|value| !value.is_empty() && *value != Value::Unknown)
        };
        if marks.paths().any(holds_value) {
            let rules = Rules::built_in_for_type(&effect.type_name).up_to(FIRST_EDITION);
            let identity: Vec<_> = rules.paths(Equivalence::Identity).collect();
            let computed =
                |path: &Path| !identity.contains(path) && settings.origin(path, &Value::Null).source_count() == 0;
            for end in [&mut effect.before, &mut effect.after] {
                self.under_marks(end, &marks, schema);
                self.computed(end, &mut Path::new(), &computed);
            }
        }
        effect.marks = marks;
    }

    pub fn under_marks(&self, value: &mut Value, marks: &Marks, schema: bool) {
        for path in marks.paths() {
            let node = path.iter().try_fold(&mut *value, |value, step| match (value, step) {
                (Value::Array(items), Step::Index(index)) => items.get_mut(*index),
                (Value::Object(fields), Step::Key(key)) => {
                    let at = fields.binary_search_by(|field| field.0.cmp(key)).ok()?;
                    Some(&mut fields[at].1)
                }
                _ => None,
            });
            match node {
                Some(Value::Object(attributes)) if schema && path.is_empty() => {
                    attributes.iter_mut().for_each(|(_, attribute)| self.wholly(attribute));
                }
                Some(node) => self.wholly(node),
                None => {}
            }
        }
    }

    /// Here even a short number, or a key that looks like an attribute's name, may be a copy.
    fn computed(&self, value: &mut Value, path: &mut Path, is_computed: &impl Fn(&Path) -> bool) {
        value.children_mut(path, |path, child| self.computed(child, path, is_computed));
        match value {
            Value::String(_) if is_computed(path) => self.wholly(value),
            Value::Number(text) if self.is_secret(text) && is_computed(path) => self.wholly(value),
            Value::Object(fields)
                if fields.iter().any(|(key, _)| self.is_secret(key)) && is_computed(path) && !path.is_empty() =>
            {
                fields.iter_mut().for_each(|(key, _)| _ = self.copied_key(key, false, path.len()));
                fields.sort_by(|a, b| a.0.cmp(&b.0));
            }
            _ => {}
        }
    }

    /// Conceals every key and leaf. Only the shape stays, so that edits can still be told apart.
    pub fn wholly(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.wholly(item)),
            Value::Object(fields) => {
                for (key, field) in fields.iter_mut() {
                    *key = self.token(key);
                    self.wholly(field);
                }
                fields.sort_by(|a, b| a.0.cmp(&b.0));
            }
            Value::Unknown | Value::Secret(_) => {}
            _ if value.is_empty() => {}
            _ => {
                let document = |format: Format| Some((format, self.key.value(&format.parse(value.as_str()?)?)));
                let documents = Format::ALL.into_iter().filter_map(document).collect();
                *value = Value::Secret(Box::new(Secret { digest: self.key.value(value), documents }));
            }
        }
    }

    /// Conceals the strings and keys that equal or contain a secret.
    pub fn copies(&self, value: &mut Value, schema: bool) {
        self.copies_below(value, schema, 0);
    }

    fn copies_below(&self, value: &mut Value, in_block: bool, depth: usize) {
        match value {
            Value::String(text) if self.is_secret(text) => self.wholly(value),
            Value::Number(text) if text.len() >= 8 && self.is_secret(text) => self.wholly(value),
            Value::Array(items) => items.iter_mut().for_each(|item| self.copies_below(item, true, depth + 1)),
            Value::Object(fields) => {
                let mut renamed = false;
                for (key, field) in fields.iter_mut() {
                    renamed |= self.copied_key(key, in_block, depth);
                    self.copies_below(field, false, depth + 1);
                }
                if renamed {
                    fields.sort_by(|a, b| a.0.cmp(&b.0));
                }
            }
            _ => {}
        }
    }

    /// Attribute names are public, even when some secret has a key such as `name` too.
    fn copied_key(&self, key: &mut Text, in_block: bool, depth: usize) -> bool {
        let attribute = in_block && (depth == 0 || key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
        let secret = !attribute && !is_token(key) && self.is_secret(key);
        if secret {
            *key = self.token(key);
        }
        secret
    }

    /// Conceals the instance keys of an address or a reference.
    pub fn address(&self, address: &mut Text) {
        if let Some(concealed) = self.concealed_address(address) {
            *address = concealed;
        }
    }

    fn concealed_address(&self, address: &str) -> Option<Text> {
        // Nearly always there is no escape, so what stands between quotes is the key itself.
        let escaped = memchr::memchr2(b'\\', b'{', address.as_bytes()).is_some();
        if !escaped && !address.split('"').skip(1).step_by(2).any(|key| self.is_secret(key)) {
            return None;
        }
        let mut concealed = String::new();
        let mut copied = 0;
        for segment in segments(address).filter(|segment| matches!(segment, Segment::Key(_))) {
            if let Step::Key(key) = segment.step()
                && !is_token(&key)
                && self.is_secret(&key)
            {
                let start = segment.text().as_ptr().addr() - address.as_ptr().addr();
                concealed.extend([&address[copied..start], "[", &self.token(&key), "]"]);
                copied = start + segment.text().len();
            }
        }
        (copied > 0).then(|| (concealed + &address[copied..]).into())
    }

    fn source(&self, source: &mut Source) {
        let concealed = |term: &Term| match term {
            Term::Object(name) => self.concealed_address(name).map(Term::Object),
            Term::Local { module, name } => {
                self.concealed_address(module).map(|module| Term::Local { module, name: name.clone() })
            }
            Term::Other(name) => self.concealed_address(name).map(Term::Other),
            Term::Constant { .. } | Term::Variable { .. } => None,
        };
        if source.0.iter().any(|term| concealed(term).is_some()) {
            let mut terms: Vec<_> = source.0.iter().map(|term| concealed(term).unwrap_or(term.clone())).collect();
            terms.sort();
            source.0 = terms.into();
        }
    }

    fn is_secret(&self, text: &str) -> bool {
        self.scanner.holds_secret(text)
    }

    fn token(&self, key: &Text) -> Text {
        if is_token(key) {
            key.clone()
        } else {
            format!("{TOKEN}{}", hex::encode(self.key.bytes(key.as_bytes()).0)).into()
        }
    }
}
