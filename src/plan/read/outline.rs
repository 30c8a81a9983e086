//! The values that a plan's code is followed with.

use std::borrow::Cow;
use std::cell::RefCell;

use bytes::Bytes;

use super::credentials::{Replacement, replacements};
use super::{ReadError, Values, decode, is_refresh_only, objects, parse_document, root_variables};
use crate::plan::{Effect, State};
use crate::value::{Budget, DigestKey, Text, Value};

/// A plan with its secrets in the clear. It is never stored or shown.
pub struct Outline {
    /// The size of the JSON.
    pub bytes: usize,
    pub timestamp: Text,
    /// Sorted by name.
    pub variables: Vec<(Text, Value)>,
    /// The same, and in the same order, as [`super::read`] finds.
    pub effects: Vec<Effect>,
    pub state: State,
    pub providers: Vec<ProviderOutline>,
    credentials: Vec<Replacement>,
}

impl Outline {
    pub fn json_without_credentials(&self) -> Cow<'_, [u8]> {
        let json = &self.state.text[..];
        if self.credentials.is_empty() {
            return json.into();
        }
        let mut cleaned = Vec::with_capacity(json.len());
        let mut copied = 0;
        for Replacement { range, text } in &self.credentials {
            cleaned.extend(&json[copied..range.start]);
            cleaned.extend(text.as_bytes());
            copied = range.end;
        }
        cleaned.extend(&json[copied..]);
        cleaned.into()
    }
}

pub struct ProviderOutline {
    /// As in [`crate::plan::Provider::key`].
    pub key: Text,
    /// The settings that are blocks. In a `.tf.json` file they look like objects.
    pub blocks: Vec<Text>,
}

pub fn outline(bytes: Bytes) -> Result<Outline, ReadError> {
    decode(bytes, |text, bytes| {
        let document = parse_document(text)?;
        let key = DigestKey::public();
        let values = Values { key: &key, budget: Budget::for_input(text.len()), masks: RefCell::default() };
        let state = objects::Indexer::new(&values, bytes, None).index(&document)?;
        let mut providers = Vec::new();
        let configured = document.configuration.provider_config.iter();
        for (key, config) in configured.filter(|(_, it)| it.module_address.is_empty() || it.expressions.is_some()) {
            let settings = values.parse(config.expressions)?;
            let blocks = settings.fields().iter().filter(|(_, setting)| setting.is_blocks());
            providers
                .push(ProviderOutline { key: key.clone(), blocks: blocks.map(|(name, _)| name.clone()).collect() });
        }
        Ok(Outline {
            bytes: text.len(),
            timestamp: document.timestamp.clone(),
            variables: root_variables(&values, &document)?,
            effects: values.effects(&document, is_refresh_only(&document, &state))?,
            state,
            providers,
            credentials: replacements(&document.configuration, bytes),
        })
    })
}
