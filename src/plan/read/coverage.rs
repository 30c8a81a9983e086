//! Whether a plan's lists of changes cover everything else in it.

use foldhash::HashSet;
use serde::Deserialize;

use super::address::Address;
use super::raw::{Document, Entry, Planned, StateResource};
use super::{ReadError, Values, error};
use crate::plan::{Action, Effect, Kind, Object, State};
use crate::value::Text;

const DROPPED_RESOURCES: ReadError = ReadError::DroppedChanges("resource_changes");

/// Refuses a plan from which changes were removed. `text` is the JSON of `document`.
pub fn check(
    text: &str,
    document: &Document,
    state: &State,
    effects: &[Effect],
    values: &Values,
) -> Result<(), ReadError> {
    let unchanged = if plans_more_than_it_lists(document) {
        unlisted_no_ops(text, document, state, values)?
    } else {
        HashSet::default()
    };
    // An object that is neither listed nor planned is either deleted or outside the plan's scope. A refresh-only
    // plan calls itself complete too, but it lists no managed resource.
    let covers_all = document.complete == Some(true) && document.resource_changes.iter().any(|it| it.mode == "managed");
    let was_filtered = !unchanged.is_empty();
    let is_kept = |object: &Object| object.deposed.is_empty() && unchanged.contains(&object.address);
    if (covers_all || was_filtered) && !unlisted(state, effects).all(is_kept) {
        return Err(DROPPED_RESOURCES);
    }
    if !lists_every_output(document, covers_all) {
        return Err(ReadError::DroppedChanges("output_changes"));
    }
    Ok(())
}

/// Terraform derives `planned_values` from the changes, so counting both clears an unedited plan.
fn plans_more_than_it_lists(document: &Document) -> bool {
    let is_planned = |entry: &Entry| match entry.change.action() {
        Action::Delete | Action::Forget => false,
        Action::Read => true,
        _ => entry.mode == "managed" && entry.deposed.is_empty(),
    };
    let modules = document.planned_values.iter().flat_map(Planned::modules);
    let planned: usize = modules.map(|(_, resources)| resources.len()).sum();
    planned > document.resource_changes.iter().filter(|entry| is_planned(entry)).count()
}

/// The managed resources that are planned but not listed. Each must stay as the prior state has it.
fn unlisted_no_ops(
    text: &str,
    document: &Document,
    state: &State,
    values: &Values,
) -> Result<HashSet<Text>, ReadError> {
    #[derive(Deserialize)]
    struct WithResources<'a> {
        #[serde(borrow)]
        planned_values: Planned<StateResource<'a>>,
    }
    let WithResources { planned_values } =
        serde_json::from_str(text).map_err(|failure| error::diagnose(text, Some(failure)))?;
    let deferred = document.deferred_changes.iter().filter_map(|deferred| deferred.resource_change.as_ref());
    let entries = document.resource_changes.iter().map(Box::as_ref).chain(deferred);
    let listed: HashSet<&str> = entries.filter(|entry| entry.deposed.is_empty()).map(|entry| &*entry.address).collect();

    let mut no_ops = HashSet::default();
    for (module, resources) in planned_values.modules() {
        for resource in resources {
            let address = resource.full_address(module);
            if listed.contains(&*address) || is_ephemeral(&address) {
                continue;
            }
            let prior = state.object(&address, "").ok_or(DROPPED_RESOURCES)?;
            if state.values(prior) != Some(values.parse(resource.values)?) {
                return Err(DROPPED_RESOURCES);
            }
            if prior.managed {
                no_ops.insert(prior.address.clone());
            }
        }
    }
    Ok(no_ops)
}

/// The prior state already holds the new value of an output that is known, so it can't show that one is unchanged.
fn lists_every_output(document: &Document, covers_all: bool) -> bool {
    let is_listed = |name: &Text| document.output_changes.contains_key(name);
    let planned = document.planned_values.as_ref().and_then(|planned| planned.outputs.as_ref());
    let lists_planned = planned.is_none_or(|outputs| outputs.keys().all(is_listed));
    let lists_prior = document.prior_state.values.outputs.keys().all(is_listed);
    lists_planned && (lists_prior || !covers_all)
}

fn is_ephemeral(address: &str) -> bool {
    Address::parse(address).resource.starts_with("ephemeral.")
}

/// The managed objects of the prior state that `resource_changes` doesn't list.
pub fn unlisted<'a>(state: &'a State, effects: &'a [Effect]) -> impl Iterator<Item = &'a Object> {
    let changes = effects.iter().filter(|effect| effect.kind == Kind::Resource);
    let moved: HashSet<_> = changes.filter_map(|effect| effect.previous_address.as_ref()).collect();
    state.objects.iter().filter(move |object| {
        let key = (object.address.as_str(), Kind::Resource, object.deposed.as_str());
        object.managed
            && !object.no_op
            && effects.binary_search_by(|effect| effect.key().cmp(&key)).is_err()
            && !moved.contains(&object.address)
            && !is_ephemeral(&object.address)
    })
}
