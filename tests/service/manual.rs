//! The manual names every setting, error code and route.

use planparity::error::Code;
use planparity::server::settings::{Settings, VARIABLES};
use strum::IntoEnumIterator;

use crate::support::assert_has;
use crate::support::server::Server;

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The keys of a table, from the error that an unknown one gives.
fn keys(table: &str) -> Vec<String> {
    let error = toml::from_str::<Settings>(&format!("{table}\nunknown = 1")).err().unwrap();
    let keys: Vec<_> = error.message().split('`').skip(3).step_by(2).map(str::to_owned).collect();
    assert!(keys.len() > 1, "{error}");
    keys
}

#[test]
fn every_setting_is_documented() {
    let (setup, policy, example) =
        (read("docs/setup.md"), read("docs/policy.md"), read("config/planparity.example.toml"));
    let tables = ["github", "oidc", "limits", "policy", "rule"];
    for (table, prefix) in [("", ""), ("[github]", "github."), ("[oidc]", "oidc."), ("[limits]", "limits.")] {
        for key in keys(table).into_iter().filter(|key| !tables.contains(&key.as_str())) {
            assert_has(&setup, &format!("`{prefix}{key}`"));
            assert_has(&example, &format!("#{key} = "));
        }
    }
    [keys("[[policy]]"), keys("[[rule]]")].concat().iter().for_each(|key| assert_has(&policy, &format!("`{key}`")));
    VARIABLES.iter().for_each(|(variable, _)| assert_has(&setup, &format!("`{variable}`")));
}

#[test]
fn the_example_configuration_and_the_policies_in_the_manual_are_valid() {
    let example = read("config/planparity.example.toml");
    let uncommented: Vec<_> =
        example.lines().filter(|line| !line.starts_with("# ")).map(|line| line.trim_start_matches('#')).collect();
    toml::from_str::<Settings>(&uncommented.join("\n")).unwrap().policy_file().validate().unwrap();
    for block in read("docs/policy.md").split("```toml\n").skip(1) {
        planparity::policy::PolicyFile::parse(block.split("```").next().unwrap()).unwrap();
    }
}

#[tokio::test]
async fn every_error_code_and_route_is_documented() {
    let (manual, (server, _)) = (read("docs/api.md"), Server::plain("").await);
    Code::iter().for_each(|code| assert_has(&manual, &format!("| `{code}` | {} |", code.status())));
    for path in server.get("/openapi.json").await.json["paths"].as_object().unwrap().keys() {
        assert_has(&manual, &path.replace("/v1/repos/{owner}/{repo}", "REPO"));
    }
}

#[test]
fn modules_depend_on_each_other_as_the_architecture_says() {
    let page = read("docs/architecture.md");
    let list = page.split("a test holds that:").nth(1).unwrap().split("\n\n").next().unwrap();
    let order: Vec<_> = list.split('`').skip(1).step_by(2).collect();
    let source = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path());
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let module =
            file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let rank = order.iter().position(|it| *it == module).unwrap_or_else(|| panic!("{module} is not in the list"));
        let code = std::fs::read_to_string(&file).unwrap();
        for earlier in &order[..rank] {
            let is_used = ["::", ";"].iter().any(|end| code.contains(&format!("crate::{earlier}{end}")));
            assert!(!is_used, "{} uses {earlier}", file.display());
        }
    }
}
