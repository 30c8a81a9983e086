//! What `docs/approvals.md` says must happen, for a stack whose changes only create resources. It shares no code with the
//! service.

use std::collections::BTreeSet;

pub type Names = BTreeSet<String>;

/// A resource whose name starts with this has a value that is unknown until the apply.
pub const BLIND: &str = "blind";

fn is_blind(creates: &Names) -> bool {
    creates.iter().any(|name| name.starts_with(BLIND))
}

pub struct Commit {
    pub authors: Names,
    pub touches_stack: bool,
    pub is_reviewed: bool,
    pub is_only_policy: bool,
    /// `required_approvals` as it stood before.
    pub required: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Pending,
    AllowedAt(usize),
    Spent,
}

/// Commits go by their index.
pub struct Plan {
    pub creates: Names,
    pub planned_on: usize,
    pub merged_at: usize,
    /// The kind of its authority, if it is approved.
    pub authority: Option<&'static str>,
    pub reviewers: Names,
    pub life: Life,
}

pub struct Denial {
    pub check: Check,
    authors: Names,
    required: usize,
    /// `required_approvals` at the tip, when it was denied.
    required_at_tip: usize,
    approvers: Names,
    /// The kind of its authority, once it is approved.
    pub authority: Option<&'static str>,
    is_used: bool,
    has_ended: bool,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub commit: usize,
    pub creates: Names,
    /// Whether it also deletes something, as the plan of an old commit does.
    pub deletes: bool,
    pub existing: Names,
    /// What was applied, and then deleted by hand.
    pub drifted: Names,
}

pub enum Answer {
    /// The kind of authority, and the plans that a successful apply spends.
    Allow { authority: &'static str, plans: Vec<usize> },
    /// With the index of the denial, if it can be approved.
    Deny { verdict: &'static str, denial: Option<usize> },
}

#[derive(Default)]
pub struct Oracle {
    pub commits: Vec<Commit>,
    pub plans: Vec<Plan>,
    pub denials: Vec<Denial>,
    /// `required_approvals` at the tip.
    pub required: usize,
    /// `None` means every writer.
    pub approvers: Option<Names>,
    pub last_apply: usize,
    /// Unreviewed code up to this commit no longer counts.
    pub cleared_through: usize,
    /// Where checks were denied, since the last one that was allowed.
    pub denied_at: Vec<usize>,
}

impl Oracle {
    pub fn is_approver(&self, login: &str) -> bool {
        login != "reader" && self.approvers.as_ref().is_none_or(|names| names.contains(login))
    }

    fn unspent(&self, commit: usize) -> Vec<usize> {
        (0..self.plans.len())
            .filter(|it| self.plans[*it].merged_at <= commit && self.plans[*it].life != Life::Spent)
            .collect()
    }

    fn set_life(&mut self, plans: &[usize], life: Life) {
        plans.iter().for_each(|plan| self.plans[*plan].life = life);
    }

    fn end_denials(&mut self, commit: usize) {
        let approved = self.denials.iter_mut().filter(|it| it.check.commit == commit && it.authority.is_some());
        approved.for_each(|denial| denial.has_ended = true);
    }

    pub fn check(&mut self, check: &Check) -> Answer {
        let unspent = self.unspent(check.commit);
        let is_replaced = |plan: &usize| {
            let replaces = |later: &Plan| later.authority.is_some() && later.planned_on >= self.plans[*plan].merged_at;
            unspent.iter().any(|later| replaces(&self.plans[*later]))
        };
        let (replaced, standing): (Vec<usize>, Vec<usize>) = unspent.iter().copied().partition(is_replaced);
        let (approved, unapproved): (Vec<_>, Vec<_>) =
            standing.into_iter().partition(|it| self.plans[*it].authority.is_some());

        // Whatever the answer, drift shows which approvals have been used.
        let recreated: Names = check.creates.intersection(&check.drifted).cloned().collect();
        let is_undone = |plan: &Plan| matches!(plan.life, Life::AllowedAt(_)) && !plan.creates.is_disjoint(&recreated);
        let (undone, approved): (Vec<_>, Vec<_>) = approved.into_iter().partition(|it| is_undone(&self.plans[*it]));
        let is_live = |it: &Denial| it.check.commit == check.commit && it.authority.is_some() && !it.has_ended;
        let made_by = |it: &Denial| &it.check.creates - &it.check.drifted;
        if self.denials.iter().any(|it| is_live(it) && it.is_used && !made_by(it).is_disjoint(&recreated)) {
            self.end_denials(check.commit);
        }
        let denial = self.denials.iter().position(is_live);

        let answer = match self.authority(check, &approved, &unapproved, denial) {
            Ok(authority) if check.commit < self.last_apply => Answer::Allow { authority, plans: Vec::new() },
            Ok(authority) => {
                self.go_ahead(check, &approved, denial);
                self.set_life(&[replaced, unapproved].concat(), Life::Spent);
                Answer::Allow { authority, plans: approved }
            }
            Err("superseded") => Answer::Deny { verdict: "superseded", denial: None },
            Err(verdict) => Answer::Deny { verdict, denial: Some(self.add_denial(check, &unspent)) },
        };
        match answer {
            Answer::Allow { .. } => self.denied_at.clear(),
            Answer::Deny { .. } => self.denied_at.push(check.commit),
        }
        self.set_life(&undone, Life::Spent);
        answer
    }

    /// The kind of authority, or the verdict of the denial.
    fn authority(
        &self,
        check: &Check,
        approved: &[usize],
        unapproved: &[usize],
        denial: Option<usize>,
    ) -> Result<&'static str, &'static str> {
        if check.creates.is_empty() && !check.deletes {
            return Ok("no_changes");
        }
        if check.commit < self.last_apply {
            return Err("superseded");
        }
        if let Some(denial) = denial.map(|it| &self.denials[it]).filter(|denial| denial.allows(check)) {
            return Ok(denial.authority.unwrap());
        }
        let approved: Vec<_> = approved.iter().map(|it| &self.plans[*it]).collect();
        if !check.creates.iter().all(|name| approved.iter().any(|plan| plan.creates.contains(name))) {
            return Err(match (unapproved, &approved[..]) {
                ([_, ..], _) => "not_approved",
                ([], []) => "no_plan",
                ([], _) => "mismatch",
            });
        }
        let carried_out: Vec<_> =
            approved.into_iter().filter(|plan| !plan.creates.is_disjoint(&check.creates)).collect();
        for plan in carried_out.iter().filter(|plan| is_blind(&plan.creates) || is_blind(&check.creates)) {
            let is_its_own = |commit: &usize| *commit == plan.merged_at && is_blind(&plan.creates);
            if self.unreviewed(plan.planned_on, check.commit).any(|commit| !is_its_own(&commit)) {
                return Err("unreviewed_code");
            }
        }
        if carried_out.iter().any(|plan| self.lacks_second_person(plan, check)) {
            return Err("unreviewed_code");
        }
        Ok(if carried_out.iter().any(|plan| plan.authority == Some("merge")) { "merge" } else { "review" })
    }

    /// Whether a plan was merged on top of a change without a review, and its own reviewers don't make up for that.
    fn lacks_second_person(&self, plan: &Plan, check: &Check) -> bool {
        (self.cleared_through + 1..plan.merged_at).any(|index| {
            let commit = &self.commits[index];
            let was_denied = self.denied_at.iter().any(|at| (index..plan.merged_at).contains(at));
            let lacks_review = match self.plans.iter().find(|it| it.merged_at == index && it.life != Life::Spent) {
                Some(its_plan) => its_plan.authority.is_none(),
                None => (commit.touches_stack || was_denied) && !commit.is_reviewed && !commit.is_only_policy,
            };
            let mut required = commit.required.min(self.commits[check.commit].required);
            if index <= self.last_apply && !was_denied {
                required = required.min(plan.reviewers.len());
            }
            let has_too_few = |author: &String| plan.reviewers.iter().filter(|it| *it != author).count() < required;
            lacks_review && commit.authors.iter().any(has_too_few)
        })
    }

    fn unreviewed(&self, after: usize, through: usize) -> impl Iterator<Item = usize> {
        (after + 1..=through).filter(|it| self.commits[*it].touches_stack && !self.commits[*it].is_reviewed)
    }

    fn go_ahead(&mut self, check: &Check, approved: &[usize], denial: Option<usize>) {
        self.last_apply = check.commit;
        if !check.creates.is_empty() || self.unreviewed(self.cleared_through, check.commit).next().is_none() {
            self.cleared_through = check.commit;
        }
        for index in approved {
            let plan = &mut self.plans[*index];
            let was_allowed_earlier = matches!(plan.life, Life::AllowedAt(commit) if commit != check.commit);
            if check.creates.is_empty() || was_allowed_earlier && plan.creates.is_disjoint(&check.creates) {
                plan.life = Life::Spent;
            } else if plan.life == Life::Pending {
                plan.life = Life::AllowedAt(check.commit);
            }
        }
        match denial {
            Some(_) if check.creates.is_empty() => self.end_denials(check.commit),
            Some(denial) if self.denials[denial].allows(check) => self.denials[denial].is_used = true,
            _ => {}
        }
    }

    fn add_denial(&mut self, check: &Check, unspent: &[usize]) -> usize {
        let unspent: Vec<_> = unspent.iter().map(|it| &self.plans[*it]).collect();
        let mut by_commit: Vec<_> = unspent.iter().map(|plan| plan.merged_at).collect();
        let since_apply = (self.last_apply + 1).min(check.commit)..=check.commit;
        by_commit.extend(since_apply.filter(|it| self.commits[*it].touches_stack || !self.commits[*it].is_reviewed));
        by_commit.extend(self.unreviewed(self.cleared_through, check.commit));
        let blind = unspent.iter().filter(|plan| is_blind(&plan.creates) || is_blind(&check.creates));
        if let Some(planned_on) = blind.map(|plan| plan.planned_on).min() {
            by_commit.extend(self.unreviewed(planned_on, check.commit));
        }
        self.denials.push(Denial {
            check: check.clone(),
            authors: by_commit.iter().flat_map(|it| self.commits[*it].authors.clone()).collect(),
            required: self.required.max(self.commits[check.commit].required),
            required_at_tip: self.required,
            approvers: Names::new(),
            authority: None,
            is_used: false,
            has_ended: false,
        });
        self.denials.len() - 1
    }

    /// The latest denial has the id of an earlier one, which must be the same in all that counts.
    pub fn forget_repeated_denial(&mut self) {
        let repeated = self.denials.pop().unwrap();
        self.denied_at.pop();
        let is_same = |it: &Denial| {
            (it.check.commit, &it.check.creates, it.required)
                == (repeated.check.commit, &repeated.check.creates, repeated.required)
        };
        assert!(self.denials.iter().any(|it| is_same(it) && it.authority.is_none()));
    }

    /// `on-call` is an emergency approver.
    pub fn approve(&mut self, index: usize, login: &str) {
        if login != "admin" && self.denials[index].required_at_tip != self.required {
            return;
        }
        let may_approve = if self.denials[index].required == 0 { login != "reader" } else { self.is_approver(login) };
        let denial = &mut self.denials[index];
        if may_approve {
            denial.approvers.insert(login.to_owned());
        }
        let has_enough_others =
            |author: &String| denial.approvers.iter().filter(|it| *it != author).count() >= denial.required;
        let authority = match login {
            "admin" => "admin",
            "on-call" => "emergency",
            _ if denial.approvers.len() >= denial.required.max(1) && denial.authors.iter().all(has_enough_others) => {
                "difference"
            }
            _ => return,
        };
        self.end_denials(self.denials[index].check.commit);
        self.denials[index].authority = Some(authority);
    }

    pub fn applied(&mut self, commit: usize, plans: &[usize]) {
        self.set_life(plans, Life::Spent);
        self.end_denials(commit);
    }
}

impl Denial {
    /// The same plan, or what is left of it.
    fn allows(&self, check: &Check) -> bool {
        check.creates.is_subset(&self.check.creates)
            && (&self.check.creates - &check.creates).is_subset(&check.existing)
    }
}
