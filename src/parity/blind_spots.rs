//! What equal plans can't promise. The service covers it by binding approval to the reviewed code.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::context::{Context, Shared, Side};
use super::findings::BlindSpot;
use super::names::{shown_address, shown_path, visible_path};
use super::phantom::is_phantom;
use crate::plan::{Action, Concealer, Effect, Kind, Plan, Provider, ProviderSetting, SecretIndex, Source};
use crate::rules::{Equivalence, Rules, Subject};
use crate::value::{DigestKey, Path, Step, Value};

/// The blind spots of these effects, by the built-in rules.
pub fn blind_spots<'a>(plan: &'a Plan, effects: impl IntoIterator<Item = &'a Effect>) -> Vec<BlindSpot> {
    // Any key will do to compare two plain values, or two secrets. A secret never equals a plain value here.
    let key = DigestKey::new(&[0; 32]);
    let no_secrets = SecretIndex::default();
    let concealer = Concealer::new(&key, &no_secrets);
    let shared = Shared::new(Rules::built_in(), &key, &concealer);
    let nothing_done = HashSet::default();
    let context = Context::new(&shared, plan, plan, &nothing_done);
    let (phantoms, real): (Vec<_>, Vec<_>) =
        effects.into_iter().partition(|effect| is_phantom(&context, Side { plan, effect }));
    list(plan, &real, &phantoms)
}

pub(super) fn list(plan: &Plan, real: &[&Effect], phantoms: &[&Effect]) -> Vec<BlindSpot> {
    let mut spots = Vec::new();
    let mut used_providers = HashSet::default();
    for effect in real {
        let start = spots.len();
        let address = LazyCell::new(|| shown_address(&effect.address));
        of_effect(Side { plan, effect }, &mut |path, kind| {
            // The paths below one marked node all read the same.
            if spots[start..].last().is_none_or(|last: &BlindSpot| last.path != path) {
                spots.push(BlindSpot { address: address.clone(), path, kind: kind.to_owned() });
            }
        });
        used_providers.extend(&plan.config(effect).provider);
    }
    for provider in plan.providers.iter().filter(|provider| used_providers.contains(&provider.key)) {
        spots.extend(of_provider(provider));
    }
    spots.extend(phantoms.iter().map(|phantom| BlindSpot {
        address: shown_address(&phantom.address),
        path: String::new(),
        kind: "phantom".to_owned(),
    }));
    spots
}

fn of_provider(provider: &Provider) -> impl Iterator<Item = BlindSpot> {
    let rules = LazyCell::new(|| Rules::built_in().about(Subject::untyped(&provider.kind())));
    let may_pick_target = move |setting: &&ProviderSetting| {
        rules.at(&setting.path).all(|rule| matches!(rule.equivalence, Equivalence::Target | Equivalence::Role))
    };
    let hidden = provider.settings.iter().filter(|setting| hides_literals(&setting.source));
    hidden.filter(may_pick_target).map(|setting| BlindSpot {
        address: shown_address(&provider.address),
        path: shown_path(&setting.path),
        kind: "provider".to_owned(),
    })
}

/// Such an expression could name another region or account, and read the same in the JSON.
fn hides_literals(source: &Source) -> bool {
    source.0.is_empty() || source.reads_local()
}

fn of_effect(side: Side, found: &mut impl FnMut(String, &'static str)) {
    let effect = side.effect;
    let config = side.config();
    effect.after.leaves(&mut Path::new(), &mut |path, leaf| {
        let kind = match (leaf, path.last()) {
            (Value::Unknown, _) => "unknown",
            (Value::Null, Some(Step::Key(name))) if name.ends_with("_wo") => "write_only",
            _ => return,
        };
        if side.configures(path) {
            found(visible_path(path, &effect.marks), kind);
        }
    });
    if effect.after != Value::Null {
        config.settings.expressions(&mut Path::new(), &mut |path, source| {
            if source.is_ephemeral() {
                found(shown_path(path), "write_only");
            }
        });
    }
    if effect.action.creates() || effect.action == Action::Delete {
        for (index, (_, settings)) in config.provisioners.iter().enumerate() {
            let mut path = vec![Step::Key("provisioners".into()), Step::Index(index)];
            settings.expressions(&mut path, &mut |path, source| {
                if !source.is_literal() {
                    found(shown_path(path), "provisioner");
                }
            });
        }
    }
    if effect.kind == Kind::Resource && effect.action == Action::Delete && !config.declared {
        found(String::new(), "removed");
    }
}
