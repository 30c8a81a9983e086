//! Loads what a decision needs from the store and from GitHub, has it made, and records it.
//!
//! Each component has one job, and holds only the components that it uses.

pub mod access;
mod approvals;
mod apps;
mod branches;
mod checks;
mod commands;
mod contents;
mod deliveries;
mod diffs;
mod merge_queue;
mod notifier;
mod outcomes;
mod overview;
mod policies;
mod questions;
mod repositories;
mod reviews;
mod runs;
mod tokens;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

pub use overview::{PullOverview, StackOverview};
pub use repositories::Linked;
pub use reviews::Refreshed;
pub use tokens::{TOKEN_PREFIX, token_hash};

use self::access::Access;
use self::approvals::Approvals;
use self::apps::Apps;
use self::branches::Branches;
use self::checks::Checks;
use self::commands::Commands;
use self::contents::Contents;
use self::deliveries::Deliveries;
use self::merge_queue::MergeQueue;
use self::notifier::Notifier;
use self::outcomes::Outcomes;
use self::overview::Overviews;
use self::policies::Policies;
use self::questions::Questions;
use self::repositories::Repositories;
use self::reviews::Reviews;
use self::tokens::Tokens;
use self::uploads::Uploads;
use crate::github::{App, Hosts};
use crate::locks::Locks;
use crate::policy::PolicyFile;
use crate::store::Store;
use crate::vault::Vault;

pub struct Options {
    /// Without a final slash.
    pub public_url: String,
    pub hosts: Hosts,
    pub policy: PolicyFile,
    /// How long uploads must pause before the pull request is written to.
    pub publish_delay: Duration,
    /// How long GitHub may take to link a new commit to its pull request.
    pub direct_push_delay: Duration,
    /// How long a question to GitHub may go unanswered.
    pub give_up_after: Duration,
}

/// The components that handlers and jobs call.
pub struct Gate {
    pub options: Options,
    pub store: Store,
    pub vault: Arc<Vault>,
    pub notifier: Arc<Notifier>,
    pub apps: Arc<Apps>,
    pub repositories: Arc<Repositories>,
    pub contents: Arc<Contents>,
    pub access: Arc<Access>,
    pub tokens: Tokens,
    pub deliveries: Deliveries,
    pub uploads: Uploads,
    pub reviews: Arc<Reviews>,
    pub branches: Arc<Branches>,
    pub merge_queue: MergeQueue,
    pub checks: Checks,
    pub approvals: Arc<Approvals>,
    pub commands: Commands,
    pub outcomes: Outcomes,
    pub overviews: Overviews,
}

impl Gate {
    pub fn new(store: Store, vault: Vault, options: Options, app: Option<App>) -> Self {
        let vault = Arc::new(vault);
        let notifier = Arc::new(Notifier::new(options.publish_delay));
        let apps = Arc::new(Apps::new(store.clone(), vault.clone(), options.hosts.clone(), app));
        let policies = Arc::new(Policies::new(options.policy.clone()));
        let questions = Arc::new(Questions::new(store.clone(), options.give_up_after));
        let contents = Arc::new(Contents::new(store.clone(), vault.clone(), options.public_url.clone()));
        let repositories =
            Arc::new(Repositories::new(store.clone(), apps.clone(), policies.clone(), questions.clone()));
        let access = Arc::new(Access { store: store.clone(), repositories: repositories.clone() });
        let merge_queue = MergeQueue { store: store.clone() };
        let reviews = Arc::new(Reviews {
            store: store.clone(),
            policies: policies.clone(),
            questions: questions.clone(),
            contents: contents.clone(),
            notifier: notifier.clone(),
            github_lag: options.direct_push_delay,
        });
        let branches = Arc::new(Branches {
            store: store.clone(),
            policies: policies.clone(),
            questions: questions.clone(),
            reviews: reviews.clone(),
            direct_push_delay: options.direct_push_delay,
            locks: Locks::default(),
        });
        let uploads = Uploads {
            store: store.clone(),
            policies: policies.clone(),
            questions: questions.clone(),
            contents: contents.clone(),
            branches: branches.clone(),
            notifier: notifier.clone(),
        };
        let checks = Checks {
            store: store.clone(),
            policies: policies.clone(),
            questions: questions.clone(),
            contents: contents.clone(),
            branches: branches.clone(),
            reviews: reviews.clone(),
            merge_queue: merge_queue.clone(),
            notifier: notifier.clone(),
            locks: Locks::default(),
        };
        let approvals = Arc::new(Approvals {
            store: store.clone(),
            policies: policies.clone(),
            questions,
            contents: contents.clone(),
            notifier: notifier.clone(),
        });
        Self {
            tokens: Tokens { store: store.clone() },
            deliveries: Deliveries { store: store.clone(), notifier: notifier.clone() },
            commands: Commands { store: store.clone(), approvals: approvals.clone() },
            outcomes: Outcomes { store: store.clone(), notifier: notifier.clone() },
            overviews: Overviews { store: store.clone(), access: access.clone(), policies, contents: contents.clone() },
            options,
            store,
            vault,
            notifier,
            apps,
            repositories,
            contents,
            access,
            uploads,
            reviews,
            branches,
            merge_queue,
            checks,
            approvals,
        }
    }
}

/// Runs pure work. If it is `heavy`, other requests move to another thread meanwhile.
pub fn compute<T>(heavy: bool, work: impl FnOnce() -> T) -> T {
    if heavy { tokio::task::block_in_place(work) } else { work() }
}
