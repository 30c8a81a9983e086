//! What a plan would do, with its secrets concealed. Pure: no I/O, no async.

mod conceal;
mod config;
mod edits;
mod effect;
mod noise;
mod origin;
mod read;
mod saved;
mod secrets;
mod state;
pub mod stored;
pub mod unpack;

use std::cell::Cell;
use std::collections::BTreeMap;

pub use conceal::{Concealer, Marks, is_token, without_tokens};
pub use config::{Config, Provider, ProviderSetting, Setting, Source, Term, provider_kind};
pub use edits::{Edit, edits, every_edit, walks_elementwise};
pub use effect::{Action, Effect, Kind};
pub use noise::{digests_without_noise, share_a_digest};
pub use origin::{Blocks, Origin, OriginId};
pub use read::address::{Address, provider_source, reference};
pub use read::{Outline, ReadError, outline, read, read_with};
pub use saved::{
    Argument, Code, EffectCode, FORMS_VERSION, FileLines, Folders, Form, FormId, Line, Observed, Place,
    ProviderArgument, ProviderCode, ProviderVersion, Purpose, Read, Saved, Shape, StateName, StateSetting,
};
pub use secrets::SecretIndex;
pub use state::{Object, State};

use crate::value::{Digest, DigestKey, Text, Value, lookup, show_path, without_keys};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub errored: bool,
    pub timestamp: Text,
    /// Sorted by [`Effect::key`].
    pub effects: Vec<Effect>,
    /// The configuration of each effect, which instances of one resource share.
    pub configs: Vec<Config>,
    /// Sorted by key.
    pub providers: Vec<Provider>,
    pub inputs: Inputs,
    /// Failing checks and their messages, by address.
    pub failing_checks: Vec<(Text, Value)>,
    /// The attributes that changed outside Terraform, for each resource that has an effect.
    pub drifted: Vec<(Text, Vec<Text>)>,
    /// A sample of the objects that the plan leaves alone.
    pub unchanged_sample: Vec<Digest>,
    /// Every secret in the file, so that its copies are concealed in other plans too.
    pub secrets: SecretIndex,
    /// The data sources of `check` blocks that the apply reads again, sorted. They are no effects.
    pub check_reads: Vec<Text>,
    /// `None` if the plan came as JSON alone.
    pub saved: Option<Saved>,
}

/// What the expressions of the effects read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    /// The source of each variable that is given, by module instance. The root module is `""`.
    pub variables: BTreeMap<Text, Vec<(Text, Source)>>,
    /// The same for variables that keep their defaults, which all instances of a call share.
    pub defaults: BTreeMap<Text, Vec<(Text, Source)>>,
    /// For each [`Term::Object`], the instances that it names.
    pub referents: BTreeMap<Text, Vec<Referent>>,
    /// The plan's `relevant_attributes`, as sorted keys of `referents`.
    pub relevant: Vec<Text>,
    /// The arguments of the ephemeral resources that are read, sorted by address. Only OpenTofu's JSON has them.
    pub ephemeral_resources: Vec<(Text, Setting)>,
}

impl Inputs {
    pub fn variables_of(&self, module: &str) -> BTreeMap<Text, Source> {
        let defaults = self.defaults.get(without_keys(module).as_str());
        defaults.into_iter().chain(self.variables.get(module)).flatten().cloned().collect()
    }
}

/// An instance, and the value that is read from it, as [`digests_without_noise`] gives it. There is none if the plan
/// makes the instance anew.
pub type Referent = (Text, Vec<Digest>);

/// A plan that was just read. Unlike a stored one, it can prove what has already happened.
pub struct Reading {
    pub plan: Plan,
    pub state: State,
    /// The objects that have both drift and an effect, as Terraform last wrote them.
    pub before_drift: State,
    partial: bool,
    /// The root variables, concealed.
    variables: Vec<(Text, Value)>,
}

/// Values of an approved plan that an apply job may ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exports {
    pub variables: Vec<(Text, Value)>,
    pub outputs: Vec<(Text, Value)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("The plan has no variable named {0:?}. Correct the name in `export`.")]
    Missing(String),
    #[error("The variable {0:?} is or holds a secret, so it can't be exported. Remove it from `export`.")]
    Secret(String),
}

impl Reading {
    /// Whether the plan did not look at everything, as with `-target`, `-exclude` or `-refresh-only`.
    pub fn is_partial(&self) -> bool {
        self.partial
    }

    pub fn is_large(&self) -> bool {
        self.state.objects.len() > 500 || self.plan.is_large()
    }

    /// The named variables, and every output that is wholly known and holds no secret.
    pub fn exports(&self, names: &[&str]) -> Result<Exports, ExportError> {
        let variable = |name: &&str| match lookup(&self.variables, name) {
            None => Err(ExportError::Missing((*name).to_owned())),
            Some(value) if conceal::holds_secret(value) => Err(ExportError::Secret((*name).to_owned())),
            Some(value) => Ok((Text::from(*name), value.clone())),
        };
        let outputs = self.state.outputs.iter().filter(|output| output.public && !output.value.has_unknown());
        Ok(Exports {
            variables: names.iter().map(variable).collect::<Result<_, _>>()?,
            outputs: outputs.map(|output| (output.name.clone(), output.value.clone())).collect(),
        })
    }
}

impl Plan {
    pub fn effect(&self, like: &Effect) -> Option<&Effect> {
        self.find(like.key())
    }

    /// The effect on a resource's present object, not on a deposed one.
    pub fn resource(&self, address: &str) -> Option<&Effect> {
        self.find((address, Kind::Resource, ""))
    }

    fn find(&self, key: (&str, Kind, &str)) -> Option<&Effect> {
        self.effects.binary_search_by(|effect| effect.key().cmp(&key)).ok().map(|at| &self.effects[at])
    }

    /// Whether work on it takes long enough to hold up others.
    pub fn is_large(&self) -> bool {
        let left = Cell::new(5000_usize);
        let exhausts = |value: &Value| {
            left.set(left.get().saturating_sub(1 + value.as_str().map_or(0, str::len) / 32));
            left.get() == 0
        };
        self.effects.len() > 50 || self.effects.iter().any(|it| it.before.any(&exhausts) || it.after.any(&exhausts))
    }

    /// Whether some effect has this address.
    pub fn changes(&self, address: &str) -> bool {
        self.effects.binary_search_by(|effect| effect.address.as_str().cmp(address)).is_ok()
    }

    pub fn provider(&self, key: &Text) -> Option<&Provider> {
        self.providers.binary_search_by(|provider| provider.key.cmp(key)).ok().map(|at| &self.providers[at])
    }

    pub fn config(&self, effect: &Effect) -> &Config {
        &self.configs[effect.config]
    }

    /// What its expressions were followed to, if that can be compared.
    pub fn code(&self) -> Option<&Code> {
        self.saved.as_ref()?.code.as_ref().ok().filter(|code| code.version == FORMS_VERSION)
    }

    /// A short name for the effects, for people to refer to. Verdicts never depend on it.
    pub fn fingerprint(&self, key: &DigestKey) -> String {
        let edit = |edit: Edit| {
            let before = edit.before.filter(|_| edit.after != Some(&Value::Unknown));
            let ends = [before, edit.after].map(|end| end.cloned().unwrap_or_default());
            (show_path(&edit.path).into(), Value::Array(ends.into()))
        };
        let mut digests = Vec::new();
        for effect in &self.effects {
            let content = match effect.action {
                Action::Update => key.value(&Value::object(edits(&effect.before, &effect.after).into_iter().map(edit))),
                Action::Delete | Action::Forget | Action::Keep => key.value(&effect.before),
                _ => key.value(&effect.after),
            };
            digests.extend([effect.address.as_bytes(), effect.action.name().as_bytes(), &content.0].concat());
        }
        hex::encode(&key.bytes(&digests).0[..6])
    }
}
