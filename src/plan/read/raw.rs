//! The plan JSON as serde sees it. Values stay as slices of the input until they are needed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::address::join;
use crate::plan::Action;
use crate::value::Text;

pub type Raw<'a> = Option<&'a RawValue>;

#[derive(Deserialize, Default)]
pub struct Str<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl std::ops::Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A struct whose fields default when absent or null, and which keeps the keys that it doesn't
/// know. `#[serde(flatten)]` would do that only by building every value.
macro_rules! open_struct {
    ($name:ident { $($field:ident: $type:ty,)* } $(skipping $($skipped:literal)|+)?) => {
        #[derive(Default)]
        pub struct $name<'a> {
            $(pub $field: $type,)*
            pub unrecognised: Vec<(Str<'a>, &'a RawValue)>,
        }

        impl<'de: 'a, 'a> Deserialize<'de> for $name<'a> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_map(Self::default())
            }
        }

        impl<'de: 'a, 'a> Visitor<'de> for $name<'a> {
            type Value = Self;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
                $(let mut $field = false;)*
                while let Some(key) = map.next_key::<Str>()? {
                    match &*key {
                        $(stringify!($field) => {
                            if std::mem::replace(&mut $field, true) {
                                return Err(Error::duplicate_field(stringify!($field)));
                            }
                            self.$field = map.next_value::<Option<_>>()?.unwrap_or_default();
                        })*
                        $($($skipped)|+ => _ = map.next_value::<IgnoredAny>()?,)?
                        _ => self.unrecognised.push((key, map.next_value()?)),
                    }
                }
                Ok(self)
            }
        }
    };
}

open_struct!(Document {
    format_version: Str<'a>,
    planned_values: Option<Planned<IgnoredAny>>,
    variables: BTreeMap<Text, Variable<'a>>,
    resource_drift: Vec<Entry<'a>>,
    resource_changes: Vec<Box<Entry<'a>>>,
    deferred_changes: Vec<Deferred<'a>>,
    action_invocations: Vec<&'a RawValue>,
    deferred_action_invocations: Vec<Deferred<'a>>,
    output_changes: BTreeMap<Text, Change<'a>>,
    prior_state: PriorState<'a>,
    configuration: Configuration<'a>,
    relevant_attributes: Vec<Relevant<'a>>,
    checks: Vec<Check<'a>>,
    timestamp: Text,
    complete: Option<bool>,
    errored: bool,
} skipping "terraform_version" | "applyable" | "condition_results");

open_struct!(Entry {
    address: Str<'a>,
    previous_address: Option<Text>,
    mode: Text,
    provider_name: Str<'a>,
    deposed: Text,
    change: Change<'a>,
    action_reason: Text,
} skipping "module_address" | "type" | "name" | "index" | "index_unknown");

open_struct!(Change {
    actions: Actions,
    before: Raw<'a>,
    after: Raw<'a>,
    after_unknown: Raw<'a>,
    before_sensitive: Raw<'a>,
    after_sensitive: Raw<'a>,
    replace_paths: Raw<'a>,
    importing: Raw<'a>,
    before_identity: Raw<'a>,
} skipping "generated_config" | "after_identity");

/// `None` if there are none.
#[derive(Deserialize, Default)]
#[serde(from = "Vec<Text>")]
pub struct Actions(pub Option<Action>);

impl From<Vec<Text>> for Actions {
    fn from(names: Vec<Text>) -> Self {
        Self((!names.is_empty()).then(|| Action::from_names(&names)))
    }
}

impl Change<'_> {
    pub fn action(&self) -> Action {
        self.actions.0.clone().unwrap_or_else(|| Action::Other("no action".into()))
    }
}

#[derive(Deserialize)]
pub struct Variable<'a> {
    #[serde(borrow)]
    pub value: Raw<'a>,
}

open_struct!(Deferred {
    reason: Text,
    resource_change: Option<Entry<'a>>,
    action_invocation: Raw<'a>,
});

#[derive(Deserialize)]
pub struct Relevant<'a> {
    #[serde(borrow)]
    pub resource: Str<'a>,
    pub attribute: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Check<'a> {
    pub address: CheckAddress,
    pub status: Text,
    #[serde(borrow)]
    pub problems: Raw<'a>,
    pub instances: Vec<Check<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct CheckAddress {
    pub to_display: Text,
}

/// `planned_values`. With `IgnoredAny` for `R`, its resources are only counted.
#[derive(Deserialize)]
pub struct Planned<R> {
    pub outputs: Option<BTreeMap<Text, IgnoredAny>>,
    pub root_module: Option<PlannedModule<R>>,
}

#[derive(Deserialize)]
pub struct PlannedModule<R> {
    pub address: Option<Text>,
    pub resources: Option<Vec<R>>,
    pub child_modules: Option<Vec<PlannedModule<R>>>,
}

impl<R> Planned<R> {
    /// The resources of each module, with its address.
    pub fn modules(&self) -> impl Iterator<Item = (&str, &[R])> {
        let mut unvisited = Vec::from_iter(&self.root_module);
        std::iter::from_fn(move || {
            let module = unvisited.pop()?;
            unvisited.extend(module.child_modules.iter().flatten());
            Some((module.address.as_deref().unwrap_or_default(), module.resources.as_deref().unwrap_or_default()))
        })
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct PriorState<'a> {
    #[serde(borrow)]
    pub values: StateValues<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct StateValues<'a> {
    #[serde(borrow)]
    pub outputs: BTreeMap<Text, StateOutput<'a>>,
    pub root_module: StateModule<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct StateOutput<'a> {
    pub sensitive: bool,
    #[serde(borrow)]
    pub value: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct StateModule<'a> {
    #[serde(borrow)]
    pub address: Str<'a>,
    pub resources: Vec<StateResource<'a>>,
    pub child_modules: Vec<StateModule<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct StateResource<'a> {
    #[serde(borrow)]
    pub address: Str<'a>,
    pub index: Raw<'a>,
    pub deposed_key: Text,
    pub values: Raw<'a>,
    pub sensitive_values: Raw<'a>,
}

impl StateResource<'_> {
    /// Terraform 0.12 leaves the module and the instance key out of `address`.
    pub fn full_address(&self, module: &str) -> Cow<'_, str> {
        let mut address = Cow::Borrowed(&*self.address);
        if !module.is_empty() && !address.starts_with("module.") {
            address = join(module, &address).into();
        }
        if let Some(index) = self.index.filter(|_| !address.ends_with(']')) {
            address = format!("{address}[{index}]").into();
        }
        address
    }
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Configuration<'a> {
    #[serde(borrow)]
    pub provider_config: BTreeMap<Text, ProviderConfig<'a>>,
    pub root_module: Module<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ProviderConfig<'a> {
    pub name: Text,
    pub full_name: Text,
    pub alias: Text,
    pub module_address: Text,
    #[serde(borrow)]
    pub expressions: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Module<'a> {
    #[serde(borrow)]
    pub outputs: BTreeMap<Text, OutputConfig<'a>>,
    #[serde(deserialize_with = "by_address")]
    pub resources: BTreeMap<Text, ResourceConfig<'a>>,
    #[serde(deserialize_with = "by_address")]
    pub actions: BTreeMap<Text, ResourceConfig<'a>>,
    pub module_calls: BTreeMap<Text, ModuleCall<'a>>,
    pub variables: BTreeMap<Text, VariableConfig<'a>>,
}

fn by_address<'de: 'a, 'a, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Text, ResourceConfig<'a>>, D::Error> {
    let resources = Vec::<ResourceConfig>::deserialize(from)?;
    Ok(resources.into_iter().map(|resource| (resource.address.clone(), resource)).collect())
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct OutputConfig<'a> {
    pub sensitive: bool,
    #[serde(borrow)]
    pub expression: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct VariableConfig<'a> {
    pub sensitive: bool,
    pub ephemeral: bool,
    #[serde(borrow)]
    pub default: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ResourceConfig<'a> {
    pub address: Text,
    pub provider_config_key: Text,
    #[serde(borrow)]
    pub provisioners: Vec<Provisioner<'a>>,
    pub expressions: Raw<'a>,
    pub for_each_expression: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Provisioner<'a> {
    #[serde(rename = "type")]
    pub type_name: Text,
    #[serde(borrow)]
    pub expressions: Raw<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct ModuleCall<'a> {
    #[serde(borrow)]
    pub expressions: BTreeMap<Text, &'a RawValue>,
    pub for_each_expression: Raw<'a>,
    pub count_expression: Raw<'a>,
    pub module: Module<'a>,
}
