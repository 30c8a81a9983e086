//! Checks a call's credentials, and picks its handler. The routes about the App and about people are here too.

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{Call, State, created, ok, refusal};
use crate::support::github::people::{is_in_team, permission, user};
use crate::support::github::{keys, stamp};

impl State {
    pub(super) fn route(&mut self, call: &Call, path: &[&str]) -> Option<Response> {
        match path {
            ["app-manifests" | "user", ..] => self.website(call),
            ["app", ..] | ["repos", _, _, "installation"] => self.route_as_app(call, path),
            _ => self.route_as_installation(call, path),
        }
    }

    fn route_as_app(&mut self, call: &Call, path: &[&str]) -> Option<Response> {
        if !keys::FIRST.signed(&call.token) {
            return Some(refusal(401, "A JSON web token could not be decoded"));
        }
        let installation = self.installation.to_string();
        match path {
            ["app"] => ok(json!({ "html_url": format!("{}/apps/planparity", self.url) })),
            ["app", "installations", id] if *id == installation => ok(self.installation_json()),
            ["app", "installations", id, "access_tokens"] if *id == installation => self.mint_token(),
            ["repos", owner, name, rest @ ..] => self.route_to_repository(call, &format!("{owner}/{name}"), rest),
            _ => None,
        }
    }

    fn route_as_installation(&mut self, call: &Call, path: &[&str]) -> Option<Response> {
        match self.tokens.get(&call.token) {
            None => return Some(refusal(401, "Bad credentials")),
            Some(installation) if *installation != self.installation => return None,
            Some(_) => {}
        }
        match path {
            ["orgs", _, "teams", slug, ..] if slug.starts_with("missing") => None,
            ["orgs", _, "teams", slug, "members"] => self.team_members(call, slug),
            ["orgs", _, "teams", slug, "memberships", login] if is_in_team(login, slug) => {
                ok(json!({ "state": "active" }))
            }
            ["repos", owner, name, rest @ ..] => self.route_to_repository(call, &format!("{owner}/{name}"), rest),
            _ => None,
        }
    }

    fn route_to_repository(&mut self, call: &Call, name: &str, path: &[&str]) -> Option<Response> {
        if self.former_names.iter().any(|former| former.eq_ignore_ascii_case(name)) {
            return Some(self.redirect(call, path));
        }
        if !self.name.eq_ignore_ascii_case(name) {
            return None;
        }
        if call.method != Method::GET {
            return self.write(call, path);
        }
        match path {
            [] => ok(self.repository_json()),
            ["installation"] => ok(self.installation_json()),
            ["collaborators"] => self.collaborators(call),
            ["collaborators", login, "permission"] => ok(json!({ "permission": permission(login)? })),
            ["pulls"] => self.list_pulls(call),
            ["pulls" | "issues", number, ..] => self.read_pull(call, number.parse().ok()?, path),
            ["activity"] => self.list_activity(call),
            ["git", "ref", "heads", branch @ ..] => self.get_branch(&branch.join("/")),
            ["git", "matching-refs", prefix @ ..] => self.matching_refs(&prefix.join("/")),
            ["git", "commits", sha] => self.get_git_commit(sha),
            ["git", "trees", sha] => self.get_tree(call, sha),
            ["contents", file @ ..] => self.get_file(call, &file.join("/")),
            ["compare", range @ ..] => self.compare(call, &range.join("/")),
            ["commits"] => self.list_commits(call),
            ["commits", sha, ..] if !self.git.commits.contains_key(*sha) => {
                Some(refusal(422, "No commit found for SHA"))
            }
            ["commits", sha] => self.get_commit(sha),
            ["commits", sha, "pulls"] => self.pulls_with_commit(call, sha),
            ["commits", sha, "check-runs"] => self.list_check_runs(call, sha),
            _ => None,
        }
    }

    fn redirect(&self, call: &Call, path: &[&str]) -> Response {
        let path = [&[self.name.as_str()], path].concat().join("/");
        let location = format!("{}/api/v3/repos/{path}?{}", self.url, call.uri.query().unwrap_or_default());
        let status =
            if call.method == Method::GET { StatusCode::MOVED_PERMANENTLY } else { StatusCode::TEMPORARY_REDIRECT };
        (status, [("location", location)]).into_response()
    }

    fn mint_token(&mut self) -> Option<Response> {
        let token = format!("ghs_{}", self.next_id());
        self.tokens.insert(token.clone(), self.installation);
        let expires_at = stamp(OffsetDateTime::now_utc().truncate_to_second() + time::Duration::HOUR);
        created(json!({ "token": token, "expires_at": expires_at, "permissions": {} }))
    }

    fn installation_json(&self) -> Value {
        json!({ "id": self.installation, "suspended_at": null })
    }

    fn repository_json(&self) -> Value {
        json!({ "id": self.id, "full_name": self.name, "default_branch": "main", "pushed_at": stamp(self.pushed_at) })
    }

    fn collaborators(&self, call: &Call) -> Option<Response> {
        let can_push = |login: &str| permission(login) == Some("write");
        let wants_writers = call.parameter("permission") == Some("push");
        let with_access = self.people.values().filter(|login| permission(login).is_some());
        let wanted = with_access.filter(|login| can_push(login) || !wants_writers);
        let page = self.page(call, wanted, |login| {
            let mut json = user(login);
            json["permissions"] = json!({ "pull": true, "push": can_push(login), "admin": false });
            json
        });
        page.answer()
    }

    fn team_members(&self, call: &Call, slug: &str) -> Option<Response> {
        let mut people = self.people.clone();
        people.insert(self.visitor.to_lowercase(), self.visitor.clone());
        let members = people.values().filter(|login| is_in_team(login, slug));
        self.page(call, members, |login| user(login)).answer()
    }
}
