//! Which state a plan is for. Only the settings that name the state are read, so no credential is.

use rmpv::Value as Packed;
use url::Url;

use super::Checkout;
use super::header::Backend;
use crate::plan::{StateName, StateSetting};
use crate::value::{DigestKey, Text};

const MAX_DEPTH: usize = 32;

/// For backends that are not listed in [`names`].
const USUAL_NAMES: [&str; 7] = ["bucket", "namespace", "container", "prefix", "path", "key", "name"];

struct Settings<'a> {
    all: Packed,
    workspace: &'a str,
    naming: Vec<(&'static str, String)>,
}

/// `None` if the settings are not in the known encoding.
pub fn state_name(
    backend: &Backend,
    lineage: &str,
    encryption: String,
    checkout: Option<&dyn Checkout>,
) -> Option<StateName> {
    let mut packed = &backend.settings.as_ref()?.message_pack[..];
    let all = rmpv::decode::read_value_with_max_depth(&mut packed, MAX_DEPTH).ok()?;
    let mut settings = Settings { all, workspace: &backend.workspace, naming: Vec::new() };
    settings.naming.extend([("backend", backend.type_name.clone()), ("workspace", backend.workspace.clone())]);
    names(&backend.type_name, &mut settings);
    // Whoever sets a new key can lock everyone else out of the state.
    settings.naming.extend((!encryption.is_empty()).then_some(("encryption", encryption)));

    if backend.type_name == "local" {
        // Terragrunt writes the path of its checkout into it.
        for (_, path) in settings.naming.iter_mut().filter(|(name, _)| ["path", "workspace_dir"].contains(name)) {
            let relative = checkout.and_then(|checkout| checkout.relative(path));
            *path = relative.as_deref().unwrap_or(path).trim_start_matches("./").to_owned();
        }
    }

    let key = DigestKey::public();
    let setting = |(name, value): (&str, String)| StateSetting {
        name: name.into(),
        digest: key.bytes(value.as_bytes()),
        // The path of an address may be a secret itself.
        shown: (!["address", "conn_str", "encryption"].contains(&name)).then(|| value.into()),
    };
    let mut named: Vec<_> = settings.naming.into_iter().map(setting).collect();
    named.sort_by(|a, b| a.name.cmp(&b.name));
    Some(StateName { settings: named, lineage: Text::from(lineage) })
}

fn names(type_name: &str, settings: &mut Settings) {
    let is_default_workspace = settings.workspace == "default";
    match type_name {
        "local" if is_default_workspace => settings.add_or("path", "terraform.tfstate"),
        "local" => settings.add_or("workspace_dir", "terraform.tfstate.d"),
        "s3" => {
            settings.add(&["bucket", "key"]);
            if !is_default_workspace {
                settings.add_or("workspace_key_prefix", "env:");
            }
            let endpoint = settings.get("endpoints.s3").or_else(|| settings.get("endpoint"));
            settings.naming.extend(endpoint.map(|it| ("endpoint", without_credentials(&it))));
            settings.naming.push(("partition", partition(&settings.get("region").unwrap_or_default()).to_owned()));
        }
        "gcs" => settings.add(&["bucket", "prefix", "storage_custom_endpoint", "universe_domain"]),
        "azurerm" => {
            settings.add(&["storage_account_name", "container_name", "key", "metadata_host"]);
            settings.add_or("environment", "public");
        }
        "http" => settings.add(&["address"]),
        "pg" => {
            settings.naming.extend(settings.get("conn_str").map(|it| ("conn_str", database(&it))));
            settings.add_or("schema_name", "terraform_remote_state");
            settings.add_or("table_name", "states");
        }
        "consul" => settings.add(&["path", "address", "datacenter"]),
        "kubernetes" => {
            settings.add(&["secret_suffix", "host", "config_context_cluster"]);
            settings.add_or("namespace", "default");
        }
        "remote" | "cloud" => {
            settings.add(&["organization", "workspaces.name", "workspaces.prefix"]);
            settings.add_or("hostname", "app.terraform.io");
        }
        _ => settings.add(&USUAL_NAMES),
    }
}

impl Settings<'_> {
    /// `None` for a setting that is unset or empty.
    fn get(&self, path: &str) -> Option<String> {
        let value = path.split('.').fold(&self.all, |value, name| &value[name]);
        value.as_str().filter(|text| !text.is_empty()).map(String::from)
    }

    fn add(&mut self, paths: &[&'static str]) {
        for path in paths {
            let is_address = ["address", "host", "endpoint"].iter().any(|word| path.contains(word));
            let value = self.get(path).map(|value| if is_address { without_credentials(&value) } else { value });
            self.naming.extend(value.map(|value| (*path, value)));
        }
    }

    fn add_or(&mut self, path: &'static str, default: &str) {
        self.naming.push((path, self.get(path).unwrap_or_else(|| default.to_owned())));
    }
}

/// Bucket names are unique within a partition, so the region itself doesn't count.
fn partition(region: &str) -> &str {
    let prefixes = ["cn-", "us-gov-", "us-iso-", "us-isob-", "us-isof-", "eu-isoe-", "eusc-"];
    prefixes.into_iter().find(|prefix| region.starts_with(prefix)).map_or("aws", |it| it.trim_end_matches('-'))
}

fn without_credentials(address: &str) -> String {
    let Some(url) = Url::parse(address).ok().filter(Url::has_host) else {
        return address.rsplit('@').next().unwrap_or_default().to_owned();
    };
    let is_credential = |name: &str| {
        let words = ["token", "secret", "pass", "sig", "auth", "credential", "apikey", "api_key", "user", "expires"];
        words.iter().any(|word| name.to_lowercase().contains(word))
    };
    let mut named = format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath]);
    for (name, value) in url.query_pairs().filter(|(name, _)| !is_credential(name)) {
        named += &format!(" {name}={value}");
    }
    named
}

/// The host, port and database of a connection string, in either of its two forms.
fn database(connection: &str) -> String {
    let mut parts = [("host", String::new()), ("port", "5432".to_owned()), ("dbname", String::new())];
    let mut set = |name: &str, value: &str| {
        parts.iter_mut().filter(|part| part.0 == name && !value.is_empty()).for_each(|part| part.1 = value.to_owned());
    };
    // The host may be left out, and be named in the query.
    match Url::parse(&connection.replacen("@/", "@localhost/", 1)) {
        Ok(url) => {
            set("host", url.host_str().unwrap_or_default());
            set("port", &url.port().map(|port| port.to_string()).unwrap_or_default());
            set("dbname", url.path().trim_start_matches('/'));
            url.query_pairs().for_each(|(name, value)| set(&name, &value));
        }
        Err(_) if connection.contains("://") => set("host", &without_credentials(connection)),
        Err(_) => {
            let words = connection.split('=').map(str::trim).collect::<Vec<_>>().join("=");
            let pairs = words.split_whitespace().filter_map(|pair| pair.split_once('='));
            pairs.for_each(|(name, value)| set(name, value.trim_matches('\'')));
        }
    }
    parts.map(|(_, value)| value).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_what_names_the_state_and_loses_its_credentials() {
        let plain = without_credentials("https://state.example/s/prod?name=a");
        assert_eq!(without_credentials("https://ci:hunter2@state.example/s/prod?private_token=x&name=a"), plain);
        assert_ne!(without_credentials("https://state.example/s/prod?name=b"), plain);
        assert_ne!(without_credentials("https://state.example/s/dev?name=a"), plain);
        assert_eq!(without_credentials("ci:hunter2@consul.example:8500"), "consul.example:8500");
    }

    #[test]
    fn both_forms_of_a_connection_string_name_one_database() {
        let url = database("postgres://plan:hunter2@db.example/states?sslmode=require");
        assert_eq!(url, "db.example 5432 states");
        assert_eq!(database("user=apply password='a b' host = db.example dbname=states port=5432"), url);
        assert_eq!(database("postgres://plan@/states?host=db.example&password=hunter2"), url);
        assert_ne!(database("postgres://plan:hunter2@db.example/other"), url);
    }
}
