//! The folders of other stacks, whose files can't change what this one does.

use crate::plan::Folders;

#[derive(Clone, Debug, Default)]
pub struct OtherStacks {
    roots: Vec<String>,
    /// This stack's root, and the folders that it reads.
    own: Vec<String>,
}

impl OtherStacks {
    /// A root above this stack's own holds what both share, such as scripts and Terragrunt's settings, so it still counts.
    pub fn new(own: &Folders, mut roots: Vec<String>) -> Self {
        let Some(reads) = &own.reads else { return Self::default() };
        roots.retain(|root| !contains(root, &own.root));
        Self { roots, own: reads.iter().chain([&own.root]).cloned().collect() }
    }

    /// The innermost folder around the file decides.
    pub(super) fn have(&self, file: &str) -> bool {
        let innermost = |folders: &[String]| folders.iter().filter(|it| contains(it, file)).map(String::len).max();
        innermost(&self.roots) > innermost(&self.own)
    }
}

fn contains(folder: &str, path: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn others(root: &str, reads: &[&str], roots: &[&str]) -> OtherStacks {
        let strings = |folders: &[&str]| folders.iter().map(|it| it.to_string()).collect();
        OtherStacks::new(&Folders { root: root.into(), reads: Some(strings(reads)) }, strings(roots))
    }

    #[test]
    fn only_what_this_stack_does_not_read_is_left_out() {
        let others =
            others("envs/a", &["envs/c/modules/m"], &["", "envs", "envs/a", "envs/b", "envs/c", "envs/a/inner"]);
        for file in ["envs/b/main.tf", "envs/b/scripts/x.sh", "envs/c/main.tf", "envs/a/inner/main.tf"] {
            assert!(others.have(file), "{file}");
        }
        for file in ["envs/a/main.tf", "envs/root.hcl", "scripts/x.sh", "envs/bb/main.tf", "envs/c/modules/m/x.sh"] {
            assert!(!others.have(file), "{file}");
        }
    }

    #[test]
    fn nothing_is_left_out_for_a_stack_that_may_read_any_file() {
        let own = Folders { root: "a".into(), reads: None };
        assert!(!OtherStacks::new(&own, vec!["b".into()]).have("b/main.tf"));
    }
}
