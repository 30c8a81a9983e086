//! Comments on pull requests, by people and by the App.

use serde_json::{Value, json};
use time::OffsetDateTime;

use super::people::{APP_LOGIN, user};
use super::{APP_ID, State, stamp};

#[derive(Clone)]
pub struct Comment {
    pub id: i64,
    pub pull: i64,
    /// `None` for the App.
    pub login: Option<String>,
    pub body: String,
    pub created_at: OffsetDateTime,
    pub updated_at: OffsetDateTime,
}

impl Comment {
    pub(super) fn json(&self) -> Value {
        json!({
            "id": self.id,
            "body": self.body,
            "user": user(self.login.as_deref().unwrap_or(APP_LOGIN)),
            "performed_via_github_app": self.login.is_none().then(|| json!({ "id": APP_ID })),
            "created_at": stamp(self.created_at),
            "updated_at": stamp(self.updated_at),
        })
    }
}

impl State {
    pub fn comment(&mut self, pull: i64, login: &str, body: &str) -> i64 {
        self.see(login);
        self.add_comment(pull, Some(login), body)["id"].as_i64().unwrap()
    }

    pub(super) fn add_comment(&mut self, pull: i64, login: Option<&str>, body: &str) -> Value {
        let id = self.next_id();
        let now = self.tick();
        let author = login.map(str::to_owned);
        self.comments.push(Comment { id, pull, login: author, body: body.into(), created_at: now, updated_at: now });
        if let Some(pull) = self.pulls.get_mut(&pull) {
            pull.updated_at = now;
        }
        self.announce_comment(id, "created", login)
    }

    /// `editor` is `None` for the App.
    pub fn edit_comment(&mut self, id: i64, editor: Option<&str>, body: &str) -> Option<Value> {
        let now = self.tick();
        let comment = self.comments.iter_mut().find(|comment| comment.id == id)?;
        comment.body = body.into();
        comment.updated_at = now;
        Some(self.announce_comment(id, "edited", editor))
    }

    pub fn delete_comment(&mut self, id: i64, login: &str) {
        self.announce_comment(id, "deleted", Some(login));
        self.comments.retain(|comment| comment.id != id);
    }

    fn announce_comment(&mut self, id: i64, action: &str, sender: Option<&str>) -> Value {
        let comment = self.comments.iter().find(|comment| comment.id == id).unwrap().clone();
        let issue = json!({ "number": comment.pull, "pull_request": {} });
        let payload = json!({ "action": action, "issue": issue, "comment": comment.json() });
        self.emit("issue_comment", sender.unwrap_or(APP_LOGIN), payload);
        comment.json()
    }

    pub fn app_comments(&self, pull: i64) -> Vec<Comment> {
        self.comments.iter().filter(|comment| comment.pull == pull && comment.login.is_none()).cloned().collect()
    }

    /// The App's one comment on a pull request.
    #[track_caller]
    pub fn status_comment(&self, pull: i64) -> String {
        let comments = self.app_comments(pull);
        assert_eq!(comments.len(), 1);
        comments[0].body.clone()
    }
}
