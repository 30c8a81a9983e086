//! Reads of pull requests.

use axum::response::Response;

use super::{Call, State, ok};
use crate::support::github::people::user;
use crate::support::github::{Comment, Pull, Review};

const MAX_FILES: usize = 3000;

impl State {
    pub(super) fn list_pulls(&self, call: &Call) -> Option<Response> {
        let is_wanted = |pull: &Pull| match call.parameter("state") {
            Some("all") => true,
            Some("closed") => !pull.is_open(),
            _ => pull.is_open(),
        };
        let mut numbers: Vec<_> = self.pulls.keys().copied().filter(|number| is_wanted(&self.pulls[number])).collect();
        if let Some(base) = call.parameter("base") {
            numbers.retain(|number| self.pulls[number].base_branch == base);
        }
        let by_update = call.parameter("sort") == Some("updated");
        if by_update {
            numbers.sort_by_key(|number| self.pulls[number].updated_at);
        }
        let usual_direction = if by_update { "asc" } else { "desc" };
        if call.parameter("direction").unwrap_or(usual_direction) == "desc" {
            numbers.reverse();
        }
        self.full_page(call, numbers, |number| self.pull_json(number)).answer()
    }

    pub(super) fn read_pull(&self, call: &Call, number: i64, path: &[&str]) -> Option<Response> {
        let pull = self.pulls.get(&number)?;
        match path {
            ["pulls", _] => {
                let merger = pull.merged_by.as_ref().unwrap_or(&pull.author);
                let mut json = self.pull_json(number);
                json["commits"] = self.git.ahead(&pull.base, &pull.head).len().into();
                json["merged"] = pull.merged_at.is_some().into();
                json["merged_by"] = pull.merged_at.map(|_| user(merger)).into();
                ok(json)
            }
            ["pulls", _, "reviews"] => self.page(call, &pull.reviews, Review::json).answer(),
            ["pulls", _, "files"] => {
                let changes = self.git.diff(&pull.base, &pull.head);
                self.page(call, changes.iter().take(MAX_FILES), |change| self.change_json(change, &pull.head)).answer()
            }
            ["issues", _, "comments"] => {
                let comments = self.comments.iter().filter(|comment| comment.pull == number);
                self.page(call, comments, Comment::json).answer()
            }
            ["issues", _, "events"] => self.page(call, &pull.events, Clone::clone).answer(),
            _ => None,
        }
    }

    /// GitHub lists only those that are open or merged.
    pub(super) fn pulls_with_commit(&self, call: &Call, sha: &str) -> Option<Response> {
        let holds = |pull: &Pull| {
            let has_landed = pull.landed.iter().any(|landed| landed == sha);
            has_landed || (self.git.contains(&pull.head, sha) && !self.git.contains(&pull.base, sha))
        };
        let is_listed = |pull: &Pull| !self.lagging && (pull.is_open() || pull.merged_at.is_some());
        let pulls = self.pulls.iter().filter(|(_, pull)| is_listed(pull) && holds(pull));
        self.page(call, pulls, |(number, _)| self.pull_json(*number)).answer()
    }
}
