//! Carries out `/planparity approve` comments.

use std::sync::Arc;

use super::Linked;
use super::access::forbidden;
use super::approvals::Approvals;
use crate::error::Result;
use crate::github::model::Comment;
use crate::github::webhook::COMMAND;
use crate::ids::{CheckId, Person, PullNumber};
use crate::store::Store;
use crate::store::checks::{self, CheckRow};
use crate::store::pulls::{CommandRow, PullKey};

pub struct Commands {
    pub(super) store: Store,
    pub(super) approvals: Arc<Approvals>,
}

struct Command {
    /// `None` unless it reads `approve CHECK_ID`.
    approves: Option<CheckId>,
    reason: String,
}

impl Command {
    /// `None` if the comment is not addressed to the App.
    fn parse(body: &str) -> Option<Self> {
        let mut lines = body.trim_start().lines();
        let mut words = lines.next()?.split_whitespace();
        words.next().filter(|first| *first == COMMAND)?;
        let verb = words.next();
        let id = words.next().and_then(|id| id.parse().ok()).map(CheckId);
        let reason = words.chain(lines).collect::<Vec<_>>().join(" ");
        Some(Self { approves: id.filter(|_| verb == Some("approve")), reason })
    }
}

impl Commands {
    /// Reads all of a pull request's comments again, which makes a lost webhook harmless.
    pub async fn carry_out(&self, repository: &Linked, number: PullNumber) -> Result<()> {
        let key = PullKey { repository: repository.id, number };
        let checks = checks::of_pull(&mut *self.store.db().await?, key).await?;
        if !checks.iter().any(CheckRow::awaits_approval) {
            return Ok(());
        }
        let handled = key.commands(&mut *self.store.db().await?).await?;
        let mut failure = None;
        for comment in repository.remote.comments(number).await? {
            let is_new = handled.iter().all(|command| command.comment_id != comment.id);
            let Some(command) = Command::parse(&comment.body).filter(|_| is_new) else { continue };
            let Some(person) = comment.user.as_ref().map(|user| user.person()) else { continue };
            let refusal = match self.approve(repository, &checks, &comment, &person, command).await {
                Ok(()) => None,
                // It is tried again, and must not hold up an emergency approver's command.
                Err(error) if error.code.status() >= 500 => {
                    failure = Some(error);
                    continue;
                }
                Err(error) => Some(format!("The command by {} was refused. {error}", person.login)),
            };
            key.save_command(&mut *self.store.db().await?, &CommandRow { comment_id: comment.id, refusal }).await?;
        }
        failure.map_or(Ok(()), Err)
    }

    async fn approve(
        &self,
        repository: &Linked,
        checks: &[CheckRow],
        comment: &Comment,
        person: &Person,
        command: Command,
    ) -> Result<()> {
        // Writers can edit other people's comments.
        if comment.updated_at != comment.created_at {
            return Err(forbidden("An edited comment doesn't count. Write a new one."));
        }
        let Some(check) = checks.iter().find(|check| Some(check.id) == command.approves) else {
            let usage = format!("After {COMMAND} approve, give the CHECK_ID of a denial on this pull request.");
            return Err(forbidden(usage));
        };
        self.approvals.approve_denial(repository, check, person, &command.reason).await.map(drop)
    }
}
