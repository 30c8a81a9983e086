//! The ways in which a test can make calls fail.

use std::time::Duration;

use super::State;
use super::api::Call;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    Down,
    /// For this many seconds, by `retry-after`.
    Limited(u32),
    Slow(Duration),
    /// Each write happens, but is answered with 502.
    LostReplies,
    /// Writes to this pull request's comments fail.
    Locked(i64),
}

pub struct PendingFailure {
    part: String,
    status: u16,
    times: usize,
}

/// Fails some of the calls about repositories and organizations with 404, 422 or 500, before they take effect.
pub struct RandomFailures {
    random: fastrand::Rng,
    percent: u8,
}

impl RandomFailures {
    pub fn new(seed: u64, percent: u8) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), percent }
    }

    fn draw(&mut self) -> Option<u16> {
        let fails = self.random.u8(..100) < self.percent;
        self.random.choice([404, 422, 500]).filter(|_| fails)
    }
}

impl State {
    /// Fails the next calls that have `part_of_path` in their path and query, which are percent-decoded first.
    pub fn fail_next(&mut self, part_of_path: &str, status: u16, times: usize) {
        self.pending_failures.push(PendingFailure { part: part_of_path.into(), status, times });
    }

    /// The status that a test has arranged for this call to fail with.
    pub(super) fn injected_failure(&mut self, call: &Call) -> Option<u16> {
        if let Some((_, status)) = self.broken.filter(|(part, _)| call.path.contains(part)) {
            return Some(status);
        }
        let target = call.path_and_query();
        if let Some(pending) = self.pending_failures.iter_mut().find(|it| it.times > 0 && target.contains(&it.part)) {
            pending.times -= 1;
            return Some(pending.status);
        }
        let is_exposed = call.path.starts_with("/api/v3/repos/") || call.path.starts_with("/api/v3/orgs/");
        self.random_failures.as_mut().filter(|_| is_exposed)?.draw()
    }
}
