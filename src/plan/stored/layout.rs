//! The stored format. Postcard writes neither names nor tags, so never change a field or the order of variants here:
//! add a version.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::plan::{self, Blocks, Marks, Plan, Saved, SecretIndex};
use crate::value::{Digest, Path, Text, Value};

/// A referent had one digest or none.
pub type Version1<'a> = Json<'a, Option<Digest>>;

#[derive(Serialize, Deserialize)]
pub struct Version2<'a> {
    json: Json<'a, Vec<Digest>>,
    /// [`plan::Effect::code`], for each effect.
    code_indexes: Vec<usize>,
    ephemeral_resources: Vec<(Text, Setting)>,
    check_reads: Vec<Text>,
    saved: Option<Saved>,
}

#[derive(Serialize, Deserialize)]
pub struct Json<'a, Digests> {
    errored: bool,
    timestamp: Text,
    effects: Vec<Effect<'a>>,
    configs: Vec<Config>,
    providers: Vec<Provider>,
    variables: BTreeMap<Text, Vec<(Text, Source)>>,
    defaults: BTreeMap<Text, Vec<(Text, Source)>>,
    referents: BTreeMap<Text, Vec<(Text, Digests)>>,
    relevant: Vec<Text>,
    failing_checks: Vec<(Text, Value)>,
    drifted: Vec<(Text, Vec<Text>)>,
    unchanged_sample: Vec<Digest>,
    secrets: Cow<'a, SecretIndex>,
}

#[derive(Serialize, Deserialize)]
struct Effect<'a> {
    address: Text,
    #[serde(with = "Kind")]
    kind: plan::Kind,
    variant: Text,
    type_name: Text,
    provider: Text,
    #[serde(with = "Action")]
    action: plan::Action,
    previous_address: Option<Text>,
    importing: Option<Value>,
    identity: Option<Value>,
    before: Cow<'a, Value>,
    after: Cow<'a, Value>,
    marks: Cow<'a, Marks>,
    marks_change: bool,
    unrecognised: Option<Value>,
    forced_by: Vec<Text>,
    config: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "plan::Kind")]
enum Kind {
    Resource,
    Output,
    Drift,
    Invocation,
    Deferred,
    Unrecognised,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "plan::Action")]
enum Action {
    Keep,
    Create,
    Read,
    Update,
    Delete,
    Forget,
    DeleteThenCreate,
    CreateThenDelete,
    ForgetThenCreate,
    CreateThenForget,
    Other(Text),
}

#[derive(Serialize, Deserialize)]
struct Config {
    declared: bool,
    module: Text,
    settings: Setting,
    provisioners: Vec<(Text, Setting)>,
    provider: Option<Text>,
    sensitive: bool,
}

#[derive(Serialize, Deserialize)]
enum Setting {
    Expression(Source),
    Block(Vec<(Text, Setting)>),
    Blocks(Vec<Setting>),
}

#[derive(Serialize, Deserialize)]
struct Source(Vec<Term>);

#[derive(Serialize, Deserialize)]
struct Term(#[serde(with = "TermLayout")] plan::Term);

#[derive(Serialize, Deserialize)]
#[serde(remote = "plan::Term")]
enum TermLayout {
    Constant { via: Text, value: Digest },
    Variable { name: Text, part: Text, value: Digest },
    Object(Text),
    Local { module: Text, name: Text },
    Other(Text),
}

#[derive(Serialize, Deserialize)]
struct Provider {
    key: Text,
    address: Text,
    source: Text,
    aliased: bool,
    settings: Vec<ProviderSetting>,
    callers: Vec<(Text, Value)>,
    targets: Vec<(Text, Value)>,
}

#[derive(Serialize, Deserialize)]
struct ProviderSetting {
    path: Path,
    source: Source,
    shown: Option<Value>,
}

fn write_named<'a, T: 'a, Stored: From<&'a T>>(
    entries: impl IntoIterator<Item = &'a (Text, T)>,
) -> Vec<(Text, Stored)> {
    entries.into_iter().map(|(name, entry)| (name.clone(), entry.into())).collect()
}

fn read_named<Stored: Into<T>, T>(entries: Vec<(Text, Stored)>) -> Vec<(Text, T)> {
    entries.into_iter().map(|(name, entry)| (name, entry.into())).collect()
}

impl<'a> From<&'a Plan> for Version2<'a> {
    fn from(plan: &'a Plan) -> Self {
        let by_module = |sources: &BTreeMap<Text, Vec<(Text, plan::Source)>>| {
            sources.iter().map(|(module, sources)| (module.clone(), write_named(sources))).collect()
        };
        let json = Json {
            errored: plan.errored,
            timestamp: plan.timestamp.clone(),
            effects: plan.effects.iter().map(Effect::from).collect(),
            configs: plan.configs.iter().map(Config::from).collect(),
            providers: plan.providers.iter().map(Provider::from).collect(),
            variables: by_module(&plan.inputs.variables),
            defaults: by_module(&plan.inputs.defaults),
            referents: plan.inputs.referents.clone(),
            relevant: plan.inputs.relevant.clone(),
            failing_checks: plan.failing_checks.clone(),
            drifted: plan.drifted.clone(),
            unchanged_sample: plan.unchanged_sample.clone(),
            secrets: Cow::Borrowed(&plan.secrets),
        };
        Self {
            json,
            code_indexes: plan.effects.iter().map(|effect| effect.code).collect(),
            ephemeral_resources: write_named(&plan.inputs.ephemeral_resources),
            check_reads: plan.check_reads.clone(),
            saved: plan.saved.as_ref().map(Saved::for_storage),
        }
    }
}

impl From<Version2<'_>> for Plan {
    fn from(stored: Version2) -> Self {
        let mut plan = Self { check_reads: stored.check_reads, saved: stored.saved, ..stored.json.into() };
        plan.effects.iter_mut().zip(stored.code_indexes).for_each(|(effect, index)| effect.code = index);
        plan.inputs.ephemeral_resources = read_named(stored.ephemeral_resources);
        plan
    }
}

impl<Digests: IntoIterator<Item = Digest>> From<Json<'_, Digests>> for Plan {
    fn from(stored: Json<Digests>) -> Self {
        let by_module = |sources: BTreeMap<Text, Vec<(Text, Source)>>| {
            sources.into_iter().map(|(module, sources)| (module, read_named(sources))).collect()
        };
        let referents = |instances: Vec<(Text, Digests)>| {
            instances.into_iter().map(|(instance, digests)| (instance, Vec::from_iter(digests))).collect()
        };
        Self {
            errored: stored.errored,
            timestamp: stored.timestamp,
            effects: stored.effects.into_iter().map(Into::into).collect(),
            configs: stored.configs.into_iter().map(Into::into).collect(),
            providers: stored.providers.into_iter().map(Into::into).collect(),
            inputs: plan::Inputs {
                variables: by_module(stored.variables),
                defaults: by_module(stored.defaults),
                referents: stored.referents.into_iter().map(|(reference, to)| (reference, referents(to))).collect(),
                relevant: stored.relevant,
                ephemeral_resources: Vec::new(),
            },
            failing_checks: stored.failing_checks,
            drifted: stored.drifted,
            unchanged_sample: stored.unchanged_sample,
            secrets: stored.secrets.into_owned(),
            check_reads: Vec::new(),
            saved: None,
        }
    }
}

impl<'a> From<&'a plan::Effect> for Effect<'a> {
    fn from(effect: &'a plan::Effect) -> Self {
        Self {
            address: effect.address.clone(),
            kind: effect.kind,
            variant: effect.variant.clone(),
            type_name: effect.type_name.clone(),
            provider: effect.provider.clone(),
            action: effect.action.clone(),
            previous_address: effect.previous_address.clone(),
            importing: effect.importing.clone(),
            identity: effect.identity.clone(),
            before: Cow::Borrowed(&effect.before),
            after: Cow::Borrowed(&effect.after),
            marks: Cow::Borrowed(&effect.marks),
            marks_change: effect.marks_change,
            unrecognised: effect.unrecognised.clone(),
            forced_by: effect.forced_by.clone(),
            config: effect.config,
        }
    }
}

impl From<Effect<'_>> for plan::Effect {
    fn from(stored: Effect) -> Self {
        Self {
            address: stored.address,
            kind: stored.kind,
            variant: stored.variant,
            type_name: stored.type_name,
            provider: stored.provider,
            action: stored.action,
            previous_address: stored.previous_address,
            importing: stored.importing,
            identity: stored.identity,
            before: stored.before.into_owned(),
            after: stored.after.into_owned(),
            marks: stored.marks.into_owned(),
            marks_change: stored.marks_change,
            unrecognised: stored.unrecognised,
            forced_by: stored.forced_by,
            config: stored.config,
            code: 0,
        }
    }
}

impl From<&plan::Config> for Config {
    fn from(config: &plan::Config) -> Self {
        Self {
            declared: config.declared,
            module: config.module.clone(),
            settings: (&config.settings).into(),
            provisioners: write_named(&config.provisioners),
            provider: config.provider.clone(),
            sensitive: config.sensitive,
        }
    }
}

impl From<Config> for plan::Config {
    fn from(Config { declared, module, settings, provisioners, provider, sensitive }: Config) -> Self {
        Self {
            declared,
            module,
            settings: settings.into(),
            provisioners: read_named(provisioners),
            provider,
            sensitive,
        }
    }
}

impl From<&plan::Setting> for Setting {
    fn from(setting: &plan::Setting) -> Self {
        match setting {
            plan::Setting::Expression(source) => Self::Expression(source.into()),
            plan::Setting::Block(fields) => Self::Block(write_named(fields)),
            plan::Setting::Blocks(blocks) => Self::Blocks(blocks.each().iter().map(Self::from).collect()),
        }
    }
}

impl From<Setting> for plan::Setting {
    fn from(stored: Setting) -> Self {
        match stored {
            Setting::Expression(source) => Self::Expression(source.into()),
            Setting::Block(fields) => Self::Block(read_named(fields)),
            Setting::Blocks(blocks) => Self::Blocks(Blocks::new(blocks.into_iter().map(Self::from).collect())),
        }
    }
}

impl From<&plan::Source> for Source {
    fn from(source: &plan::Source) -> Self {
        Self(source.0.iter().cloned().map(Term).collect())
    }
}

impl From<Source> for plan::Source {
    fn from(stored: Source) -> Self {
        Self(stored.0.into_iter().map(|term| term.0).collect())
    }
}

impl From<&plan::Provider> for Provider {
    fn from(provider: &plan::Provider) -> Self {
        let plan::Provider { key, address, source, aliased, settings, callers, targets } = provider.clone();
        let setting =
            |it: plan::ProviderSetting| ProviderSetting { source: (&it.source).into(), path: it.path, shown: it.shown };
        Self { key, address, source, aliased, settings: settings.into_iter().map(setting).collect(), callers, targets }
    }
}

impl From<Provider> for plan::Provider {
    fn from(Provider { key, address, source, aliased, settings, callers, targets }: Provider) -> Self {
        let setting =
            |it: ProviderSetting| plan::ProviderSetting { path: it.path, source: it.source.into(), shown: it.shown };
        Self { key, address, source, aliased, settings: settings.into_iter().map(setting).collect(), callers, targets }
    }
}
