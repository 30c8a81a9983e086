//! What equal plans can't promise. The service covers it by binding approval to the reviewed code.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::context::{Context, Shared, Side};
use super::findings::BlindSpot;
use super::names::{shown_address, shown_path, visible_path};
use super::update::is_phantom;
use crate::plan::{Action, Concealer, Effect, Kind, Plan, SecretIndex, Source};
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
    let (mut spots, mut providers) = (Vec::new(), HashSet::default());
    for effect in real {
        let start = spots.len();
        let address = LazyCell::new(|| shown_address(&effect.address));
        of_effect(Side { plan, effect }, &mut |path, kind| {
            if spots[start..].last().is_none_or(|last: &BlindSpot| last.path != path) {
                spots.push(BlindSpot { address: address.clone(), path, kind: kind.to_owned() });
            }
        });
        providers.extend(&plan.config(effect).provider);
    }
    for provider in plan.providers.iter().filter(|provider| providers.contains(&provider.key)) {
        for setting in provider.settings.iter().filter(|setting| hides_literals(&setting.source)) {
            let rules = Rules::built_in().about(Subject::untyped(&provider.kind()));
            if rules.at(&setting.path).all(|rule| matches!(rule.equivalence, Equivalence::Target | Equivalence::Role)) {
                let (address, kind) = (shown_address(&provider.address), "provider".to_owned());
                spots.push(BlindSpot { address, path: shown_path(&setting.path), kind });
            }
        }
    }
    spots.extend(phantoms.iter().map(|phantom| BlindSpot {
        address: shown_address(&phantom.address),
        path: String::new(),
        kind: "phantom".to_owned(),
    }));
    spots
}

/// Such an expression could name another region or account, and read the same in the JSON.
fn hides_literals(source: &Source) -> bool {
    source.0.is_empty() || source.locals().next().is_some()
}

fn of_effect(side: Side, found: &mut impl FnMut(String, &'static str)) {
    let (effect, config) = (side.effect, side.config());
    effect.after.leaves(&mut Path::new(), &mut |path, leaf| {
        let named_write_only = || matches!(path.last(), Some(Step::Key(key)) if key.ends_with("_wo"));
        let kind = match leaf {
            Value::Unknown => "unknown",
            Value::Null if named_write_only() => "write_only",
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
            settings.expressions(
                &mut vec![Step::Key("provisioners".into()), Step::Index(index)],
                &mut |path, source| {
                    if !source.is_literal() {
                        found(shown_path(path), "provisioner");
                    }
                },
            );
        }
    }
    if effect.kind == Kind::Resource && effect.action == Action::Delete && !config.declared {
        found(String::new(), "removed");
    }
}
