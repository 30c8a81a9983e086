//! Reviews of pull requests.

use serde_json::{Value, json};
use time::OffsetDateTime;

use super::people::user;
use super::{State, stamp};

#[derive(Clone)]
pub struct Review {
    pub id: i64,
    pub login: String,
    pub state: &'static str,
    pub commit: String,
    pub at: OffsetDateTime,
}

impl Review {
    pub(super) fn json(&self) -> Value {
        json!({
            "id": self.id,
            "user": user(&self.login),
            "state": self.state,
            "commit_id": self.commit,
            "submitted_at": stamp(self.at),
        })
    }
}

impl State {
    pub fn review(&mut self, number: i64, login: &str, state: &'static str) -> i64 {
        self.see(login);
        let id = self.next_id();
        let review = Review { id, login: login.into(), state, commit: self.head(number), at: self.tick() };
        self.pull_mut(number).reviews.push(review.clone());
        self.announce_review(number, &review, "submitted");
        id
    }

    pub fn approve(&mut self, number: i64, login: &str) -> i64 {
        self.review(number, login, "APPROVED")
    }

    pub fn dismiss(&mut self, number: i64, id: i64) {
        let review = self.pull_mut(number).reviews.iter_mut().find(|review| review.id == id).unwrap();
        review.state = "DISMISSED";
        let review = review.clone();
        self.announce_review(number, &review, "dismissed");
    }

    pub fn move_approvals(&mut self, number: i64) {
        let pull = self.pull_mut(number);
        for review in pull.reviews.iter_mut().filter(|review| review.state == "APPROVED") {
            review.commit.clone_from(&pull.head);
        }
    }

    fn announce_review(&mut self, number: i64, review: &Review, action: &str) {
        self.pull_mut(number).updated_at = self.tick();
        let mut json = review.json();
        // Lower case in webhooks, upper case in the API.
        json["state"] = review.state.to_lowercase().into();
        let payload = json!({ "action": action, "review": json, "pull_request": self.pull_json(number) });
        self.emit("pull_request_review", &review.login, payload);
    }
}
