//! Decides whether the current plan of one stack is approved.

use foldhash::HashMap;
use time::OffsetDateTime;
use uuid::Uuid;

use super::reviews::{Opinion, Stance, reviewed_plan};
use super::{Gate, compute};
use crate::error::Result;
use crate::github::Remote;
use crate::github::model::{File, Pull};
use crate::parity::{self, Approved, Verdict};
use crate::plan::Plan;
use crate::policy::{Author, Policy};
use crate::report::count;
use crate::rules::Rules;
use crate::store::approvals::{Approval, ApprovalKind};
use crate::store::plans::PlanRow;

#[derive(Default)]
pub struct Assessment {
    pub approved: bool,
    pub approvals: Vec<Approval>,
    pub notes: Vec<String>,
}

/// Assesses the stacks of one pull request, and asks GitHub each question once.
pub struct Assessor<'a> {
    gate: &'a Gate,
    remote: &'a Remote,
    pull: &'a Pull,
    opinions: &'a [Opinion],
    writers: HashMap<String, bool>,
    listed: HashMap<(String, Vec<String>), bool>,
    diffs: HashMap<String, Option<Vec<String>>>,
    pub sole_pusher: Option<bool>,
}

impl<'a> Assessor<'a> {
    pub fn new(gate: &'a Gate, remote: &'a Remote, pull: &'a Pull, opinions: &'a [Opinion]) -> Self {
        let (writers, listed, diffs) = Default::default();
        Self { gate, remote, pull, opinions, writers, listed, diffs, sole_pusher: None }
    }

    /// `uploads` are all of the stack's for this pull request, oldest first.
    pub async fn assess(&mut self, current: &PlanRow, uploads: &[&PlanRow], policy: &Policy) -> Result<Assessment> {
        let author = self.author(policy).await?;
        let required = policy.required_approvals(&author, current.summary.destroy > 0);
        let (mut found, mut blocked) = (Assessment::default(), false);
        for Opinion { login, stance } in self.opinions {
            let ignored = |why: &str| format!("The approval by {login} doesn't count: {why}.");
            match stance {
                Stance::RequestsChanges if self.can_write(login).await? => {
                    blocked = true;
                    found
                        .notes
                        .push(format!("{login} requested changes. They must approve, or the review be dismissed."));
                }
                Stance::RequestsChanges => {}
                Stance::Dismissed => found.notes.push(format!("The review by {login} was dismissed.")),
                Stance::AfterMerge => found.notes.push(ignored("it came after the merge")),
                Stance::Approves(approvals) => match self.approval(login, approvals, current, uploads, policy).await? {
                    Ok(approval) => found.approvals.push(approval),
                    Err(why) => found.notes.push(ignored(why)),
                },
            }
        }
        if let Some(at) = self.pull.merged_at.filter(|_| required == 0 && !blocked && found.approvals.is_empty()) {
            let approver = self.pull.merged_by.as_ref().map_or(self.pull.author(), |user| &user.login).to_owned();
            found.approvals.push(Approval { kind: ApprovalKind::Merge, approver, reason: None, at });
        }
        let lacking = required.saturating_sub(found.approvals.len());
        if lacking > 0 {
            if policy.favours(&author.login) && !author.sole_pusher {
                found
                    .notes
                    .push(format!("Someone other than {} pushed, so the usual approvals are needed.", author.login));
            }
            found.notes.push(format!("It has {} of {}.", found.approvals.len(), count(required, "required approval")));
        }
        let stale =
            policy.expiry(current.uploaded_at).or((!current.kept).then(|| "Its contents were removed.".to_owned()));
        found.approved = lacking == 0 && !blocked && stale.is_none();
        found.notes.extend(stale.map(|why| format!("{why} Run the plan job again.")));
        Ok(found)
    }

    /// Whether any writer but the author stands by an approval, of whatever commit or plan.
    pub async fn has_any_approval(&mut self) -> Result<bool> {
        for Opinion { login, stance } in self.opinions {
            if matches!(stance, Stance::Approves(_))
                && !login.eq_ignore_ascii_case(self.pull.author())
                && self.can_write(login).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn author(&mut self, policy: &Policy) -> Result<Author> {
        let login = self.pull.author().to_owned();
        if policy.favours(&login) && self.sole_pusher.is_none() {
            self.sole_pusher = Some(self.remote.author_made_every_push(self.pull).await?);
        }
        Ok(Author { login, sole_pusher: self.sole_pusher == Some(true) })
    }

    async fn can_write(&mut self, login: &str) -> Result<bool> {
        if !self.writers.contains_key(login) {
            self.writers.insert(login.to_owned(), self.remote.can_write(login).await?);
        }
        Ok(self.writers[login])
    }

    async fn is_approver(&mut self, login: &str, policy: &Policy) -> Result<bool> {
        let key = (login.to_owned(), policy.approvers.clone());
        if !self.listed.contains_key(&key) {
            self.listed.insert(key.clone(), key.1.is_empty() || self.remote.is_among(login, &key.1).await?);
        }
        Ok(self.listed[&key])
    }

    /// What a person's approving reviews amount to for this plan, or why they don't count.
    async fn approval(
        &mut self,
        login: &str,
        approvals: &[(String, OffsetDateTime)],
        current: &PlanRow,
        uploads: &[&PlanRow],
        policy: &Policy,
    ) -> Result<Result<Approval, &'static str>> {
        if login.eq_ignore_ascii_case(self.pull.author()) {
            return Ok(Err("they are the author"));
        } else if !self.can_write(login).await? {
            return Ok(Err("they have no write access"));
        } else if !self.is_approver(login, policy).await? {
            return Ok(Err("they are not among this stack's approvers"));
        }
        let mut refusal = None;
        for (commit, at) in approvals.iter().rev() {
            let kind = match reviewed_plan(uploads, current, commit, *at) {
                Some(seen) if seen.id == current.id => Ok(ApprovalKind::Review),
                Some(seen) => self.carry(seen, current).await?,
                None if *commit == current.commit => Err("reviewed before this plan was posted"),
                None => Err("it was for an earlier commit"),
            };
            match kind {
                Ok(kind) => return Ok(Ok(Approval { kind, approver: login.to_owned(), reason: None, at: *at })),
                Err(why) => refusal = refusal.or(Some(why)),
            }
        }
        Ok(Err(refusal.unwrap_or_default()))
    }

    async fn carry(&mut self, seen: &PlanRow, current: &PlanRow) -> Result<Result<ApprovalKind, &'static str>> {
        Ok(if seen.base_branch != current.base_branch {
            Err("it was for another base branch")
        } else if !current.kept || !self.gate.is_match(seen.id, &*self.gate.plan(current.id).await?).await? {
            Err("reviewed before this plan was posted, and the plan has changed since")
        } else if seen.commit == current.commit || !current.blind || self.same_diff(seen, current).await? {
            Ok(ApprovalKind::Carried)
        } else {
            Err("the code has changed since, and the plan has blind spots that could hide it")
        })
    }

    /// Whether the pull request changes the same lines at both commits, as after a rebase.
    async fn same_diff(&mut self, seen: &PlanRow, current: &PlanRow) -> Result<bool> {
        for commit in [&seen.commit, &current.commit] {
            if !self.diffs.contains_key(commit) {
                // From the branch as GitHub has it, since an uploader could name any base.
                let tip =
                    self.remote.branch_tip(&self.pull.base.branch).await?.filter(|_| self.pull.merged_at.is_none());
                let comparison = self.remote.compare(tip.as_ref().unwrap_or(&self.pull.base.sha), commit).await?;
                let files = comparison.map(|it| it.files).filter(|files| (1..File::LISTED).contains(&files.len()));
                self.diffs.insert(commit.clone(), files.map(|files| files.iter().map(change_of).collect()));
            }
        }
        Ok(self.diffs[&seen.commit].is_some() && self.diffs[&seen.commit] == self.diffs[&current.commit])
    }
}

/// A file's change without its line numbers, which a rebase shifts.
fn change_of(file: &File) -> String {
    let lines = file.patch.iter().flat_map(|patch| patch.split('\n'));
    let lines =
        lines.map(|line| if line.starts_with("@@") { line.splitn(3, "@@").last().unwrap_or_default() } else { line });
    let content = file.sha.as_deref().filter(|_| file.patch.is_none());
    file.names().map(String::as_str).chain(content).chain(lines).collect::<Vec<_>>().join("\n")
}

impl Gate {
    /// Whether a stored plan and a later one `match` by the built-in rules. A user's rules excuse
    /// noise between review and apply, not changes that a reviewer should see.
    pub(super) async fn is_match(&self, earlier: Uuid, later: &Plan) -> Result<bool> {
        let Some(earlier) = self.plan_if_kept(earlier).await? else { return Ok(false) };
        let rules = Rules::built_in();
        let compare = || parity::compare(&[Approved::pending(&earlier)], later.into(), rules, &self.vault.digests);
        Ok(compute(later.is_large(), compare).verdict == Verdict::Match)
    }
}
