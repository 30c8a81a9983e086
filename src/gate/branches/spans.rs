//! Splits the commits of unknown origin by the push or merge that brought them.

use super::Branch;
use crate::error::Result;
use crate::gate::questions::Answer;
use crate::github::model::Activity;
use crate::ids::{Position, Sha};
use crate::store::commits::CommitRow;

/// Commits in a row, oldest first, that one move of the branch brought.
pub(super) struct Span {
    pub commits: Vec<CommitRow>,
    /// `None` if GitHub lists no such move.
    pub activity: Option<Activity>,
}

/// A move of the branch whose end is on the line.
struct Move<'a> {
    activity: &'a Activity,
    /// `None` if it created the branch, or was a force-push.
    from: Option<Position>,
    to: Position,
}

impl Branch<'_> {
    /// The latest hundred moves of a branch, newest first.
    pub(super) async fn activity(self, branch: &str) -> Result<Answer<Vec<Activity>>> {
        let remote = &self.repository.remote;
        let latest = async { Ok(remote.activity(branch, None).await?.content) };
        self.branches.questions.ask(remote.id, format!("who pushed to {branch}"), latest).await
    }

    /// The spans that have a commit of unknown origin in a range, each whole.
    pub(super) async fn spans(self, activity: &[Activity], after: Position, through: Position) -> Result<Vec<Span>> {
        let db = &mut *self.branches.store.db().await?;
        let ends: Vec<_> = activity.iter().flat_map(|it| it.before().into_iter().chain(it.after())).cloned().collect();
        let ends = self.key.find_all(db, &ends).await?;
        let position_of = |sha: &Sha| ends.iter().find(|end| end.sha == *sha).map(|end| end.position);
        let as_move = |activity| {
            let to = position_of(Activity::after(activity)?)?;
            Some(Move { activity, from: activity.before().and_then(position_of), to })
        };
        let moves: Vec<_> = activity.iter().filter_map(as_move).collect();

        // A merge that begins before the range, or a push that ends after it, is still one change.
        let in_range = moves.iter().filter(|it| it.to > after && it.from.is_none_or(|from| from < through));
        let start = in_range.filter_map(|it| it.from).fold(after, Position::min);
        let tip = self.key.tip(db).await?.map_or(through, |tip| tip.position);
        let unknown = self.key.of_unknown_origin(db, start, tip).await?;
        let same_move = |a: &CommitRow, b: &CommitRow| {
            a.position.next() == b.position && move_of(&moves, a.position) == move_of(&moves, b.position)
        };
        let span = |commits: &[CommitRow]| Span {
            activity: move_of(&moves, commits[0].position).map(|index| moves[index].activity.clone()),
            commits: commits.to_vec(),
        };
        let is_wanted = |commits: &&[CommitRow]| commits.iter().any(|it| after < it.position && it.position <= through);
        Ok(unknown.chunk_by(same_move).filter(is_wanted).map(span).collect())
    }
}

/// The index of the latest move that brought a commit. One whose start is not on the line brought the commits that no
/// other accounts for, back to where the move before it ended.
fn move_of(newest_first: &[Move], commit: Position) -> Option<usize> {
    let brings = |it: &Move| it.from.is_some_and(|from| from < commit) && commit <= it.to;
    if let Some(index) = newest_first.iter().position(brings) {
        return Some(index);
    }
    let next_end =
        newest_first.iter().flat_map(|it| it.from.into_iter().chain([it.to])).filter(|end| *end >= commit).min()?;
    newest_first.iter().position(|it| it.from.is_none() && it.to == next_end)
}
