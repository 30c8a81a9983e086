//! Whether a plan's lists of changes cover everything else in it.

use foldhash::HashSet;

use super::address::Address;
use crate::plan::{Effect, Kind, Object, State};

/// The managed objects of the prior state that `resource_changes` doesn't list.
pub fn unlisted<'a>(state: &'a State, effects: &'a [Effect]) -> impl Iterator<Item = &'a Object> {
    let changes = effects.iter().filter(|effect| effect.kind == Kind::Resource);
    let moved: HashSet<_> = changes.filter_map(|effect| effect.previous_address.as_ref()).collect();
    state.objects.iter().filter(move |object| {
        let key = (object.address.as_str(), Kind::Resource, object.deposed.as_str());
        object.managed
            && !object.settled
            && effects.binary_search_by(|effect| effect.key().cmp(&key)).is_err()
            && !moved.contains(&object.address)
            && !Address::parse(&object.address).resource.starts_with("ephemeral.")
    })
}
