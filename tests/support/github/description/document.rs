//! The description's file. It is 13 MB, so each part is parsed only when a check needs it.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub static DOCUMENT: LazyLock<Document> = LazyLock::new(|| {
    let file = location();
    let text = std::fs::read_to_string(&file)
        .unwrap_or_else(|error| panic!("{}: {error}; scripts/test installs GitHub's description", file.display()));
    serde_json::from_str(&text).unwrap()
});

#[derive(Deserialize)]
pub struct Document {
    pub paths: BTreeMap<String, Part>,
    #[serde(rename = "x-webhooks")]
    pub webhooks: HashMap<String, Part>,
    /// By section, then by name.
    components: HashMap<String, HashMap<String, Part>>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Part {
    text: Box<RawValue>,
    #[serde(skip)]
    parsed: OnceLock<Value>,
}

impl Part {
    pub fn json(&self) -> &Value {
        self.parsed.get_or_init(|| serde_json::from_str(self.text.get()).unwrap())
    }
}

/// Follows `$ref`, if there is one.
pub fn resolve(json: &'static Value) -> &'static Value {
    let Some(reference) = json["$ref"].as_str() else { return json };
    let (section, name) = reference.trim_start_matches("#/components/").split_once('/').unwrap();
    resolve(DOCUMENT.components[section][name].json())
}

/// Without the variable, this is where `scripts/tools.sh` puts the file.
fn location() -> PathBuf {
    if let Some(file) = env::var_os("GITHUB_DESCRIPTION") {
        return file.into();
    }
    if nix::unistd::geteuid().is_root() {
        return "/opt/planparity-tools-github/current.json".into();
    }
    let usual_cache = || env::home_dir().unwrap_or_default().join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(usual_cache, PathBuf::from).join("planparity/tools-github/current.json")
}
