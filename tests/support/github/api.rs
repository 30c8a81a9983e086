//! The fake's REST API, under `/api/v3` as on Enterprise Server. Every list is paged.

use std::collections::HashMap;

use axum::Json;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{APP_ID, Comment, Fault, GitHub, Review, State, Tree, keys, permission, user};

/// Far below GitHub's 100, so that small tests turn pages too.
const PAGE: usize = 3;
const MAX_BODY: usize = 65_535;

pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub token: String,
    pub body: String,
}

pub async fn answer(
    axum::extract::State(github): axum::extract::State<GitHub>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let token = headers.get("authorization").and_then(|it| it.to_str().ok()?.rsplit(' ').next()).unwrap_or_default();
    let path = percent_encoding::percent_decode_str(uri.path()).decode_utf8_lossy().into_owned();
    let call = Call { method, path, query, token: token.to_owned(), body };
    let fault = github.lock().fault;
    if let Fault::Slow(delay) = fault {
        tokio::time::sleep(delay).await;
    }
    let (mut head, body) = respond(&mut github.lock(), &call, fault).into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    head.headers.insert("etag", format!("\"{}\"", hex::encode(Sha256::digest(&body))).parse().unwrap());
    if head.status == StatusCode::OK && headers.get("if-none-match") == head.headers.get("etag") {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    github.lock().quota_used += usize::from(call.token.starts_with("ghs_"));
    (head, body).into_response()
}

fn respond(state: &mut State, call: &Call, fault: Fault) -> Response {
    if let Some((_, status)) = state.broken.filter(|(part, _)| call.path.contains(part)) {
        return refusal(status, "Sorry, this diff is taking too long to generate");
    }
    state.calls.push(format!("{} {}", call.method, call.path));
    let Some(path) = call.path.strip_prefix("/api/v3/") else {
        return state.website(call).unwrap_or(refusal(404, "Not Found"));
    };
    let writes = state.writes;
    let response = match fault {
        Fault::Down => return refusal(500, "Server Error"),
        Fault::Limited(seconds) => {
            return ([("retry-after", seconds.to_string())], refusal(403, "You have exceeded a secondary rate limit"))
                .into_response();
        }
        _ => state.rest(call, &path.split('/').collect::<Vec<_>>()).unwrap_or(refusal(404, "Not Found")),
    };
    if fault == Fault::LostReplies && state.writes > writes { refusal(502, "Bad Gateway") } else { response }
}

pub fn refusal(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "message": message }))).into_response()
}

pub fn ok(value: Value) -> Option<Response> {
    Some(Json(value).into_response())
}

fn stamp(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap()
}

fn files(changes: Tree) -> Vec<Value> {
    let shifted = fastrand::u8(..);
    changes
        .into_iter()
        .map(|(path, text)| json!({ "filename": path, "patch": format!("@@ -{shifted} +{shifted} @@\n+{text}") }))
        .collect()
}

impl Review {
    pub(super) fn json(&self) -> Value {
        json!({ "id": self.id, "user": user(&self.login), "state": self.state, "commit_id": self.commit, "submitted_at": stamp(self.at) })
    }
}

impl Comment {
    pub(super) fn json(&self) -> Value {
        json!({
            "id": self.id, "body": self.body, "user": user(self.login.as_deref().unwrap_or("planparity[bot]")),
            "performed_via_github_app": self.login.is_none().then(|| json!({ "id": APP_ID })),
            "created_at": stamp(self.created_at), "updated_at": stamp(self.updated_at),
        })
    }
}

impl State {
    pub(super) fn pull_json(&self, number: i64) -> Value {
        let pull = &self.pulls[&number];
        let end = |sha, branch| json!({ "sha": sha, "ref": branch, "repo": { "id": self.id } });
        let mut json = json!({
            "number": number, "title": pull.title, "user": user(&pull.author), "updated_at": stamp(pull.updated_at),
            "state": if pull.merged_at.is_some() { "closed" } else { "open" }, "merged_at": pull.merged_at.map(stamp),
            "head": end(&pull.head, &pull.branch), "base": end(&pull.base, &pull.base_branch),
        });
        if !self.hides_merge_commits {
            json["merge_commit_sha"] = pull.landed.last().cloned().unwrap_or("7e57".repeat(10)).into();
        }
        json
    }

    fn commit_json(&self, sha: &str) -> Value {
        let commit = &self.git.commits[sha];
        let parents: Vec<_> = commit.parents.iter().map(|sha| json!({ "sha": sha })).collect();
        json!({ "sha": sha, "parents": parents, "author": user(&commit.author), "commit": { "committer": { "date": stamp(commit.date) } } })
    }

    fn paged(
        &self,
        call: &Call,
        items: impl IntoIterator<Item = Value>,
        wrap: impl Fn(Value) -> Value,
    ) -> Option<Response> {
        let (items, page) = (Vec::from_iter(items), call.query.get("page").map_or(1, |page| page.parse().unwrap()));
        let mut response = ok(wrap(items.iter().skip((page - 1) * PAGE).take(PAGE).cloned().collect()))?;
        if items.len() > page * PAGE {
            let mut query = call.query.clone();
            query.insert("page".into(), (page + 1).to_string());
            let next = format!("{}{}?{}", self.url, call.path, serde_urlencoded::to_string(query).unwrap());
            response
                .headers_mut()
                .insert("link", format!("<{next}>; rel=\"next\", <{next}>; rel=\"last\"").parse().unwrap());
        }
        Some(response)
    }

    fn list(&self, call: &Call, items: impl IntoIterator<Item = Value>) -> Option<Response> {
        self.paged(call, items, |items| items)
    }

    fn rest(&mut self, call: &Call, path: &[&str]) -> Option<Response> {
        let installation = self.installation.to_string();
        let as_app = matches!(path, ["app", ..] | ["repos", _, _, "installation"]);
        let described = json!({ "id": self.id, "full_name": self.name, "default_branch": "main" });
        let named = |name: &String| matches!(path, ["repos", owner, repo, ..] if name.eq_ignore_ascii_case(&format!("{owner}/{repo}")));
        match path {
            ["app-manifests", ..] | ["user", ..] => self.website(call),
            _ if as_app && !keys::FIRST.signed(&call.token) => {
                Some(refusal(401, "A JSON web token could not be decoded"))
            }
            ["app"] => ok(json!({ "html_url": format!("{}/apps/planparity", self.url) })),
            ["app", "installations", id] if *id == installation => ok(json!({ "id": self.installation })),
            ["app", "installations", id, "access_tokens"] if *id == installation => {
                let expires_at = stamp(OffsetDateTime::now_utc() + time::Duration::HOUR);
                ok(json!({ "token": format!("ghs_{id}"), "expires_at": expires_at, "permissions": {} }))
            }
            _ if !as_app && call.token != format!("ghs_{installation}") => None,
            ["repositories", id] if *id == self.id.to_string() => ok(described),
            ["orgs", _, "teams", team, "memberships", login] if login.contains(team) => {
                ok(json!({ "state": "active" }))
            }
            ["repos", _, _, rest @ ..] if self.former_names.iter().any(named) => {
                let query = serde_urlencoded::to_string(&call.query).unwrap();
                let to = format!("{}/api/v3/repos/{}?{query}", self.url, [&[&*self.name], rest].concat().join("/"));
                let status = if call.method == Method::GET {
                    StatusCode::MOVED_PERMANENTLY
                } else {
                    StatusCode::TEMPORARY_REDIRECT
                };
                Some((status, [("location", to)]).into_response())
            }
            _ if !named(&self.name) => None,
            ["repos", _, _] => ok(described),
            ["repos", _, _, "installation"] => ok(json!({ "id": self.installation })),
            ["repos", _, _, rest @ ..] if call.method == Method::GET => self.read(call, rest),
            ["repos", _, _, rest @ ..] => self.write(call, rest),
            _ => None,
        }
    }

    fn read(&self, call: &Call, path: &[&str]) -> Option<Response> {
        let pull = |number: &str| self.pulls.get_key_value(&number.parse().ok()?);
        match path {
            ["pulls"] => {
                let mut numbers: Vec<_> = self.pulls.keys().copied().collect();
                numbers.sort_by_key(|number| std::cmp::Reverse(self.pulls[number].updated_at));
                ok(numbers.into_iter().take(100).map(|number| self.pull_json(number)).collect())
            }
            ["pulls", number] => {
                let (number, pull) = pull(number)?;
                let mut json = self.pull_json(*number);
                json["commits"] = self.git.ahead(&pull.base, &pull.head).len().into();
                json["merged_by"] = pull.merged_at.map(|_| user(&pull.author)).into();
                ok(json)
            }
            ["pulls", number, "reviews"] => self.list(call, pull(number)?.1.reviews.iter().map(Review::json)),
            ["pulls", number, "files"] => {
                pull(number).and_then(|(_, it)| self.list(call, files(self.git.diff(&it.base, &it.head))))
            }
            ["issues", number, "comments"] => {
                self.list(call, self.comments.iter().filter(|it| it.pull.to_string() == *number).map(Comment::json))
            }
            ["collaborators", login, "permission"] => ok(json!({ "permission": permission(login)? })),
            ["git", "ref", "heads", name @ ..] => ok(
                json!({ "ref": format!("refs/heads/{}", name.join("/")), "object": { "sha": self.git.branches.get(&name.join("/"))? } }),
            ),
            ["git", "matching-refs", ..] => {
                let name = |number| format!("refs/heads/gh-readonly-queue/main/pr-{number}-{}", "0".repeat(40));
                ok(self
                    .queue
                    .iter()
                    .map(|(number, sha)| json!({ "ref": name(number), "object": { "sha": sha } }))
                    .collect())
            }
            ["activity"] => {
                let pushes =
                    self.pushes.iter().rev().filter(|push| call.query["ref"] == format!("refs/heads/{}", push.0));
                let kind = |created: bool| if created { "branch_creation" } else { "push" };
                ok(pushes
                    .map(|push| json!({ "actor": user(&push.1), "after": push.2, "activity_type": kind(push.3) }))
                    .collect())
            }
            ["contents", file @ ..] => {
                let text = self.git.commits.get(&call.query["ref"])?.tree.get(&file.join("/"))?;
                ok(
                    json!({ "encoding": "base64", "content": base64::engine::general_purpose::STANDARD.encode(text) + "\n" }),
                )
            }
            ["compare", range] => {
                let (base, head) = range.split_once("...")?;
                let (fork, changed) = (self.git.merge_base(base, head)?, files(self.git.diff(base, head)));
                let commits = self.git.ahead(base, head).into_iter().map(|sha| self.commit_json(&sha));
                self.paged(
                    call,
                    commits,
                    |commits| json!({ "merge_base_commit": { "sha": fork }, "commits": commits, "files": changed }),
                )
            }
            ["commits"] => {
                let until = OffsetDateTime::parse(&call.query["until"], &Rfc3339).unwrap();
                let newest =
                    self.git.history(&call.query["sha"]).into_iter().rfind(|sha| self.git.commits[*sha].date <= until);
                ok(newest.into_iter().map(|sha| self.commit_json(sha)).collect())
            }
            ["commits", sha, ..] if !self.git.commits.contains_key(*sha) => {
                Some(refusal(422, "No commit found for SHA"))
            }
            ["commits", sha] => {
                let mut json = self.commit_json(sha);
                json["files"] = files(self.git.own_changes(sha)).into();
                ok(json)
            }
            ["commits", sha, "pulls"] => {
                let holds = |pull: &super::Pull| {
                    pull.landed.iter().chain(&self.git.ahead(&pull.base, &pull.head)).any(|it| it == sha)
                };
                let pulls = self.pulls.iter().filter(|(_, pull)| !self.lagging && holds(pull));
                self.list(call, pulls.map(|(number, _)| self.pull_json(*number)))
            }
            ["commits", sha, "check-runs"] => self.paged(
                call,
                self.check_runs.iter().filter(|run| run["head_sha"] == *sha).cloned(),
                |runs| json!({ "check_runs": runs }),
            ),
            _ => None,
        }
    }

    fn write(&mut self, call: &Call, path: &[&str]) -> Option<Response> {
        let mut body: Value = serde_json::from_str(&call.body).unwrap();
        let text = body["body"].as_str().or(body["output"]["summary"].as_str()).unwrap().to_owned();
        if text.len() > MAX_BODY {
            return Some(refusal(422, "Body is too long"));
        }
        self.writes += 1;
        match (call.method.as_str(), path) {
            ("POST", ["issues", number, "comments"]) if self.fault == Fault::Locked(number.parse().ok()?) => {
                Some(refusal(403, "Unable to create comment because issue is locked"))
            }
            ("POST", ["issues", number, "comments"]) => ok(self.add_comment(number.parse().ok()?, None, &text)),
            ("PATCH", ["issues", "comments", id]) => ok(self.edit_comment(id.parse().ok()?, None, &text)?),
            ("POST", ["check-runs"]) => {
                body["id"] = self.next_id().into();
                self.check_runs.push(body.clone());
                ok(body)
            }
            ("PATCH", ["check-runs", id]) => {
                let run = self.check_runs.iter_mut().find(|run| run["id"].as_i64() == id.parse().ok())?;
                run.as_object_mut()?.extend(body.as_object()?.clone());
                ok(run.clone())
            }
            _ => None,
        }
    }
}
