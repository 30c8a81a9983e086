//! Builds a pull request, one event a second.

use planparity::decision::{
    Assessment, CodeReview, Diff, Files, Likeness, Merge, PullRecord, Push, Review, ReviewState, Upload, assess,
    opinions,
};
use planparity::ids::{PlanId, PullNumber, Sha};
use planparity::policy::Policy;

use crate::{access, at, person};

#[derive(Clone)]
pub struct Pull {
    record: PullRecord,
    reviews: Vec<Review>,
    uploads: Vec<UploadedPlan>,
    base_branch: &'static str,
    clock: i64,
}

#[derive(Clone)]
struct UploadedPlan {
    upload: Upload,
    /// Plans with the same text are equal. A `?` is a blind spot, and a `-` a destroy.
    text: &'static str,
}

impl Pull {
    pub fn by(opener: &str) -> Self {
        Self::pushed_by(opener, opener, &["main.tf"])
    }

    pub fn pushed_by(opener: &str, pusher: &str, files: &[&str]) -> Self {
        let record = PullRecord {
            number: PullNumber(1),
            head: "no head".into(),
            opener: person(opener).unwrap(),
            behind_bots: Vec::new(),
            merge: None,
            retargeted_at: None,
            opinions: Vec::new(),
            pushes: Vec::new(),
            diffs: Default::default(),
        };
        Self { record, reviews: Vec::new(), uploads: Vec::new(), base_branch: "main", clock: 0 }.push(pusher, files)
    }

    fn tick(&mut self) -> time::OffsetDateTime {
        self.clock += 1;
        at(self.clock)
    }

    /// With no files it is a rebase.
    pub fn push(mut self, pusher: &str, files: &[&str]) -> Self {
        let now = self.tick();
        let head = Sha(format!("head at {}", self.clock));
        let before = self.record.pushes.first().map(|push| push.after.clone());
        let mut diff: Diff = before.as_ref().map(|before| self.record.diffs[before].clone()).unwrap_or_default();
        diff.0.extend(files.iter().map(|file| ((*file).to_owned(), head.to_string())));
        self.record.diffs.insert(head.clone(), diff);
        self.record.pushes.insert(
            0,
            Push { by: person(pusher), merged_from: Vec::new(), before, after: head.clone(), at: Some(now) },
        );
        self.record.head = head;
        self
    }

    /// The last push merged another pull request, which this person worked on.
    pub fn merged_from(mut self, login: &str) -> Self {
        self.record.pushes[0].merged_from.extend(person(login));
        self
    }

    pub fn plan(mut self, text: &'static str) -> Self {
        let now = self.tick();
        let upload = Upload {
            id: PlanId(uuid::Uuid::from_u128(self.clock as u128)),
            commit: self.record.head.clone(),
            base_branch: Some(self.base_branch.to_owned()),
            uploaded_at: now,
            published_at: Some(now),
            destroys: text.contains('-'),
            is_spent: false,
            is_kept: true,
            likeness: Likeness::Different,
        };
        self.uploads.push(UploadedPlan { upload, text });
        self
    }

    pub fn applied(mut self) -> Self {
        self.uploads.last_mut().unwrap().upload.is_spent = true;
        self
    }

    pub fn review(mut self, login: &str, state: ReviewState) -> Self {
        let review = Review {
            by: person(login).unwrap(),
            state,
            commit: Some(self.record.head.clone()),
            at: self.tick(),
            changed_since: None,
        };
        self.reviews.push(review);
        self
    }

    pub fn approve(self, login: &str) -> Self {
        self.review(login, ReviewState::Approved)
    }

    /// As GitHub may do after a push.
    pub fn move_reviews_to_the_head(mut self) -> Self {
        self.reviews.iter_mut().for_each(|review| review.commit = Some(self.record.head.clone()));
        self
    }

    /// The branch below it is rewritten, so that this file comes into its diff.
    pub fn base_drops(mut self, file: &str) -> Self {
        self.reviews.iter_mut().for_each(|review| review.changed_since = Some(Files::Listed(vec![file.to_owned()])));
        self
    }

    pub fn asked_for_by(mut self, login: &str) -> Self {
        self.record.behind_bots.extend(person(login));
        self
    }

    pub fn retarget(mut self) -> Self {
        self.base_branch = "other";
        self.record.retargeted_at = Some(self.tick());
        self
    }

    pub fn without_diffs(mut self) -> Self {
        self.record.diffs.clear();
        self
    }

    pub fn wait_hours(mut self, hours: i64) -> Self {
        self.clock += hours * 3600;
        self
    }

    pub fn merge(mut self) -> Self {
        self.record.merge = Some(Merge { by: person("merger").unwrap(), at: self.tick() });
        self
    }

    pub fn files(&self) -> Files {
        self.record.diffs.get(&self.record.head).map_or(Files::Unknown, Diff::files)
    }

    pub fn current_plan(&self) -> Option<&'static str> {
        self.uploads.last().map(|it| it.text)
    }

    fn record(&self) -> PullRecord {
        let mut opinions = opinions(self.reviews.clone(), self.record.merge.as_ref().map(|merge| merge.at));
        opinions.iter_mut().for_each(|opinion| opinion.access = access(&opinion.by.login));
        PullRecord { opinions, ..self.record.clone() }
    }

    pub fn assess(&self, policy: &Policy) -> Assessment {
        let current = self.current_plan().unwrap();
        let likeness = |text: &str| match (text == current, text.contains('?')) {
            (true, false) => Likeness::Equal,
            (true, true) => Likeness::EqualButBlind,
            (false, _) => Likeness::Different,
        };
        let uploads = self.uploads.iter().map(|it| Upload { likeness: likeness(it.text), ..it.upload.clone() });
        let uploads: Vec<_> = uploads.collect();
        assess(&self.record(), uploads.last().unwrap(), &uploads, policy, at(self.clock))
    }

    pub fn code_review(&self) -> CodeReview {
        CodeReview::new(&self.record(), Vec::new())
    }
}
