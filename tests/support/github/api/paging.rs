//! Cuts lists into pages, which the `Link` header joins.

use axum::response::Response;
use serde_json::Value;

use super::{Call, State, ok};

pub struct Page {
    pub items: Vec<Value>,
    links: Vec<String>,
}

impl Call {
    pub(super) fn per_page(&self) -> usize {
        self.parameter("per_page").map_or(30, |number| number.parse().unwrap()).min(100)
    }

    pub(super) fn page_number(&self) -> usize {
        self.parameter("page").map_or(1, |number| number.parse().unwrap())
    }
}

impl Page {
    /// Answers with the bare list.
    pub fn answer(self) -> Option<Response> {
        self.answer_within(|items| items)
    }

    pub fn answer_within(self, wrap: impl FnOnce(Value) -> Value) -> Option<Response> {
        let mut response = ok(wrap(self.items.into()))?;
        if !self.links.is_empty() {
            response.headers_mut().insert("link", self.links.join(", ").parse().unwrap());
        }
        Some(response)
    }
}

impl State {
    /// A page of at most `page_size` items.
    pub(super) fn page<T>(&self, call: &Call, all: impl IntoIterator<Item = T>, json: impl Fn(T) -> Value) -> Page {
        self.numbered_page(call, call.per_page().min(self.page_size), all, json)
    }

    /// A page of as many items as the call asks for.
    pub(super) fn full_page<T>(
        &self,
        call: &Call,
        all: impl IntoIterator<Item = T>,
        json: impl Fn(T) -> Value,
    ) -> Page {
        self.numbered_page(call, call.per_page(), all, json)
    }

    fn numbered_page<T>(
        &self,
        call: &Call,
        size: usize,
        all: impl IntoIterator<Item = T>,
        json: impl Fn(T) -> Value,
    ) -> Page {
        let number = call.page_number();
        let mut rest = all.into_iter().skip((number - 1) * size).fuse();
        let items = rest.by_ref().take(size).map(json).collect();
        let mut links = Vec::new();
        if number > 1 {
            links.push(self.link(call, "prev", "page", &(number - 1).to_string()));
        }
        if rest.next().is_some() {
            links.push(self.link(call, "next", "page", &(number + 1).to_string()));
        }
        Page { items, links }
    }

    /// For a list that has no page numbers. `rest` starts after the call's cursor, and the next cursor is an item's id.
    pub(super) fn cursor_page(&self, call: &Call, mut rest: impl Iterator<Item = Value>) -> Page {
        let items: Vec<_> = rest.by_ref().take(call.per_page().min(self.page_size)).collect();
        let last = items.last().filter(|_| rest.next().is_some());
        let links = last.map(|last| self.link(call, "next", "after", &last["id"].to_string())).into_iter().collect();
        Page { items, links }
    }

    fn link(&self, call: &Call, relation: &str, parameter: &str, value: &str) -> String {
        let mut query = call.query.clone();
        query.insert(parameter.into(), value.into());
        let query = serde_urlencoded::to_string(query).unwrap();
        format!("<{}{}?{query}>; rel=\"{relation}\"", self.url, call.uri.path())
    }
}
