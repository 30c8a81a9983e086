//! The service and the client, through the interfaces that users call.

mod api;
mod approval;
mod authors;
mod baseline;
mod budget;
mod client;
mod concurrency;
mod denials;
mod end_to_end;
mod fake_github;
mod faults;
mod github_failures;
mod identity;
mod limits;
mod manual;
mod merges;
mod model;
mod operations;
mod pages;
mod policy;
mod publishing;
mod pull_kinds;
mod saved_plans;
mod spending;
mod stories;
#[path = "../support/mod.rs"]
mod support;
mod unreviewed_code;
mod upgrades;
mod workflows;
