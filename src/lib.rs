//! Makes sure that the Terraform or OpenTofu plan that gets applied is the one that was reviewed.
//!
//! The library serves the `planparity` binary and its tests, and is not a stable interface.
//! `docs/architecture.md` shows how the modules depend on each other.

pub mod api;
pub mod cli;
pub mod client;
pub mod decision;
pub mod error;
pub mod gate;
pub mod github;
pub mod http;
pub mod ids;
pub mod jobs;
mod locks;
pub mod parity;
pub mod plan;
pub mod policy;
pub mod report;
pub mod rules;
pub mod server;
pub mod source;
pub mod store;
pub mod value;
pub mod vault;
pub mod web;
