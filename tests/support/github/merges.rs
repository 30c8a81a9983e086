//! The ways in which a pull request's commits reach another branch, apart from the merge queue.

use serde_json::json;

use super::branches::ActivityType;
use super::{State, tree};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Merge,
    Squash,
    Rebase,
}

impl State {
    /// Makes the commits that put a pull request on top of `onto`, less what `since` holds. Returns them, oldest first.
    pub(super) fn land(&mut self, number: i64, since: &str, onto: &str, style: Style) -> Vec<String> {
        let now = self.tick();
        let pull = &self.pulls[&number];
        if style == Style::Rebase {
            let mut copies = Vec::<String>::new();
            for original in self.git.ahead(since, &pull.head) {
                let parent = copies.last().map_or(onto, String::as_str);
                let edits = self.git.objects.edits(self.git.own_changes(&original));
                copies.push(self.git.commit(&[parent], edits, &pull.author, now));
            }
            return copies;
        }
        let parents = if style == Style::Merge { vec![onto, &pull.head] } else { vec![onto] };
        let edits = self.git.objects.edits(self.git.diff(since, &pull.head));
        vec![self.git.commit(&parents, edits, &pull.author, now)]
    }

    fn land_on_base(&mut self, number: i64, style: Style) -> Vec<String> {
        let tip = self.tip(&self.pulls[&number].base_branch);
        self.land(number, &tip, &tip, style)
    }

    pub(super) fn mark_merged(&mut self, number: i64, landed: Vec<String>, sender: &str) {
        self.pull_mut(number).merged_at = Some(self.tick());
        self.pull_mut(number).landed = landed;
        self.announce(number, sender, json!({ "action": "closed" }));
    }

    /// Rebases a pull request and, as GitHub may, moves its approvals to the new head.
    pub fn rebase(&mut self, number: i64) -> String {
        let author = self.pulls[&number].author.clone();
        let head = self.land_on_base(number, Style::Rebase).pop().unwrap();
        self.set_head(number, &head, &author);
        self.move_approvals(number);
        head
    }

    /// The commit that a `pull_request` run checks out.
    pub fn test_merge(&mut self, number: i64) -> String {
        self.land_on_base(number, Style::Merge).remove(0)
    }

    /// Returns the base branch's new tip.
    pub fn merge(&mut self, number: i64, style: Style) -> String {
        let branch = self.pulls[&number].base_branch.clone();
        let landed = self.land_on_base(number, style);
        let tip = landed.last().unwrap().clone();
        self.mark_merged(number, landed, "merger");
        self.move_branch(&branch, &tip, "merger", ActivityType::PrMerge);
        tip
    }

    /// Lands `top` and the open layers below it with one push. Returns the trunk's new tip.
    pub fn merge_stack(&mut self, top: i64, style: Style) -> String {
        let bottom = self.pulls[&top].stack.expect("the pull request is in a stack");
        let trunk = self.pulls[&bottom].base_branch.clone();
        let mut tip = self.tip(&trunk);
        let mut below = tip.clone();
        for layer in self.layers(bottom).into_iter().filter(|layer| *layer <= top) {
            if self.pulls[&layer].is_open() {
                let landed = self.land(layer, &below, &tip, style);
                tip.clone_from(landed.last().unwrap());
                self.mark_merged(layer, landed, "merger");
            }
            below = self.head(layer);
        }
        self.move_branch(&trunk, &tip, "merger", ActivityType::PrMerge);
        tip
    }

    /// Pushes a merge commit that was made locally, with `extra_files` slipped in. GitHub then notices that the pull
    /// request's commits have arrived, and marks it as merged.
    pub fn merge_by_hand(&mut self, number: i64, pusher: &str, extra_files: &[(&str, &str)]) -> String {
        let pull = self.pulls[&number].clone();
        let tip = self.tip(&pull.base_branch);
        let mut edits = self.git.objects.edits(self.git.diff(&tip, &pull.head));
        edits.extend(tree(extra_files));
        let now = self.tick();
        let sha = self.git.commit(&[&tip, &pull.head], edits, pusher, now);
        self.set_branch(&pull.base_branch, &sha, pusher);
        self.pull_mut(number).merged_by = Some(pusher.into());
        self.mark_merged(number, vec![sha.clone()], pusher);
        sha
    }
}
