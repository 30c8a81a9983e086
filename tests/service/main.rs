//! The service and the client, through the interfaces that users call.

mod api;
mod approval;
mod baseline;
mod client;
mod concurrency;
mod denials;
mod end_to_end;
mod fake_github;
mod faults;
mod identity;
mod limits;
mod manual;
mod merges;
mod model;
mod operations;
mod pages;
mod policy;
mod publishing;
mod stories;
#[path = "../support/mod.rs"]
mod support;
mod workflows;
