//! Accounts. A login says what kind of account it is, and what it may do.

use serde_json::{Value, json};

use super::State;

pub const APP_LOGIN: &str = "planparity[bot]";

/// Logins that start with `reader` or `stranger` can't write.
pub fn permission(login: &str) -> Option<&'static str> {
    match login.to_lowercase() {
        login if login.starts_with("stranger") => None,
        login if login.starts_with("reader") => Some("read"),
        _ => Some("write"),
    }
}

pub fn is_in_team(login: &str, slug: &str) -> bool {
    login.to_lowercase().contains(&slug.to_lowercase())
}

fn is_bot(login: &str) -> bool {
    login.ends_with("[bot]") || login == "Copilot"
}

/// Null for an empty login, which stands for an account that is deleted or unknown.
pub fn user(login: &str) -> Value {
    if login.is_empty() {
        return Value::Null;
    }
    let id = login.to_lowercase().bytes().fold(0_u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into()));
    json!({ "login": login, "id": id, "type": if is_bot(login) { "Bot" } else { "User" } })
}

/// For the places where GitHub always names someone.
pub fn user_or_ghost(login: &str) -> Value {
    user(if login.is_empty() { "ghost" } else { login })
}

impl State {
    /// Makes someone known to the lists of collaborators and team members. Apps are on neither.
    pub(super) fn see(&mut self, login: &str) {
        if !login.is_empty() && !is_bot(login) {
            self.people.entry(login.to_lowercase()).or_insert_with(|| login.to_owned());
        }
    }
}
