//! Real OpenTofu, on a checkout of the fake repository. `terraform_data` needs no provider.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::github::Tree;
use super::{Ran, command, run};

/// One root module with one state.
pub struct Stack(TempDir);

impl Default for Stack {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

/// A `terraform_data` resource. `input` is an expression.
pub fn data(name: &str, input: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {input}\n}}\n")
}

impl Stack {
    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    /// Replaces the code, and keeps the state.
    pub fn check_out(&self, tree: &Tree) {
        let old = walkdir::WalkDir::new(self.dir()).into_iter().map(|entry| entry.unwrap().into_path());
        old.filter(|file| file.extension().is_some_and(|it| it == "tf"))
            .for_each(|file| std::fs::remove_file(file).unwrap());
        for (name, text) in tree.iter().filter(|(name, _)| name.ends_with(".tf")) {
            std::fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
            std::fs::write(self.file(name), text).unwrap();
        }
    }

    pub fn command(&self, program: &str) -> tokio::process::Command {
        let mut command = command(program);
        command.current_dir(self.dir()).env("HOME", self.dir());
        command
    }

    pub async fn tofu(&self, arguments: &[&str]) -> Ran {
        run(self.command("tofu").args(arguments)).await
    }

    /// Saves `tfplan` and `plan.json`, and returns the JSON.
    pub async fn plan(&self, tree: &Tree, options: &[&str]) -> String {
        self.check_out(tree);
        self.tofu(&[&["plan", "-input=false", "-out=tfplan"], options].concat()).await.exits(0);
        let json = self.tofu(&["show", "-json", "tfplan"]).await.exits(0).stdout;
        std::fs::write(self.file("plan.json"), &json).unwrap();
        json
    }

    pub async fn apply(&self) -> Ran {
        self.tofu(&["apply", "-input=false", "tfplan"]).await
    }

    /// Applies past the gate, as someone with the credentials could.
    pub async fn apply_by_hand(&self, tree: &Tree, options: &[&str]) {
        self.check_out(tree);
        self.tofu(&[&["apply", "-input=false", "-auto-approve"], options].concat()).await.exits(0);
    }

    /// What is deployed, as `"a=1 b=2"`.
    pub fn deployed(&self) -> String {
        self.deployed_in("")
    }

    pub fn deployed_in(&self, folder: &str) -> String {
        let state: Value =
            serde_json::from_slice(&std::fs::read(self.file(folder).join("terraform.tfstate")).unwrap_or_default())
                .unwrap_or_default();
        let resources = state["resources"].as_array().into_iter().flatten().filter(|it| it["instances"][0].is_object());
        let input =
            |resource: &Value| resource["instances"][0]["attributes"]["input"]["value"].to_string().replace('"', "");
        resources.map(|it| format!("{}={}", it["name"].as_str().unwrap(), input(it))).collect::<Vec<_>>().join(" ")
    }
}
