//! What equal plans can't promise. The service covers it by binding approval to the reviewed code.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::context::{Context, Shared, Side};
use super::findings::BlindSpot;
use super::names::{shown_address, shown_path, visible_path};
use super::phantom::is_phantom;
use crate::plan::{
    Action, Code, Concealer, Effect, Kind, Plan, Provider, ProviderSetting, Purpose, SecretIndex, Shape, Source,
};
use crate::rules::{Equivalence, Rules, Subject};
use crate::value::{DigestKey, Path, Step, Text, Value};

/// The settings that say what a provisioner does.
const RUN_OR_SENT: [&str; 6] = ["command", "inline", "script", "scripts", "source", "content"];

/// These data sources only render their arguments.
const READ_NOTHING: [&str; 4] = ["aws_iam_policy_document", "google_iam_policy", "cloudinit_config", "template_file"];

/// The blind spots of these effects, by the built-in rules.
pub fn blind_spots<'a>(plan: &'a Plan, effects: impl IntoIterator<Item = &'a Effect>) -> Vec<BlindSpot> {
    let (phantoms, real) = split_phantoms(plan, effects);
    list(plan, plan.code(), &real, &phantoms)
}

/// As [`super::Comparison::depends_on_code`], for a plan alone.
pub fn depends_on_code(plan: &Plan) -> bool {
    let (phantoms, real) = split_phantoms(plan, &plan.effects);
    has_hidden_values(plan, &real) || !list(plan, plan.code(), &real, &phantoms).is_empty()
}

/// Whether the plan has code, and something that only the code shows. The JSON is asked too, in case the code is a lie.
pub(super) fn has_hidden_values(plan: &Plan, real: &[&Effect]) -> bool {
    let Some(code) = plan.code() else { return false };
    real.iter().any(|effect| code.effects[effect.code].with_purpose(Purpose::Hidden).next().is_some())
        || !list(plan, None, real, &[]).is_empty()
}

/// Returns the phantoms, and the other effects.
fn split_phantoms<'a>(
    plan: &'a Plan,
    effects: impl IntoIterator<Item = &'a Effect>,
) -> (Vec<&'a Effect>, Vec<&'a Effect>) {
    // Any key will do to compare two plain values, or two secrets. A secret never equals a plain value here.
    let key = DigestKey::new(&[0; 32]);
    let no_secrets = SecretIndex::default();
    let concealer = Concealer::new(&key, &no_secrets);
    let shared = Shared::new(Rules::built_in(), &key, &concealer);
    let nothing_done = HashSet::default();
    let context = Context::new(&shared, plan, plan, &nothing_done);
    effects.into_iter().partition(|effect| is_phantom(&context, Side { plan, effect }))
}

/// `code` is the plan's, if it was compared.
pub(super) fn list(plan: &Plan, code: Option<&Code>, real: &[&Effect], phantoms: &[&Effect]) -> Vec<BlindSpot> {
    let mut spots = code.map_or_else(|| in_json(plan, real), |code| in_code(plan, code, real));
    // Each of these may run a program or call a function during the apply.
    let invocations = real.iter().filter(|effect| effect.kind == Kind::Invocation).map(|effect| &effect.address);
    let ephemeral_resources = code.into_iter().flat_map(|code| &code.ephemeral_resources);
    let runs =
        |address: &Text| BlindSpot { address: shown_address(address), path: String::new(), kind: "runs".to_owned() };
    if !plan.effects.is_empty() {
        spots.extend(invocations.chain(ephemeral_resources).chain(&plan.check_reads).map(runs));
    }
    spots.extend(phantoms.iter().map(|phantom| BlindSpot {
        address: shown_address(&phantom.address),
        path: String::new(),
        kind: "phantom".to_owned(),
    }));
    spots
}

/// What was a blind spot at review is still one, though a retry may know its value, or this job its file.
pub(super) fn left_from_review(approved: &Plan, current: &Plan) -> Vec<BlindSpot> {
    let is_left = |effect: &&Effect| effect.action == Action::Read || current.effect(effect).is_some();
    let left: Vec<_> = approved.effects.iter().filter(is_left).collect();
    approved.code().map_or(Vec::new(), |code| in_code(approved, code, &left))
}

/// Unreviewed code can make itself unreadable, and then nothing shows what else it does.
pub(super) fn of_unreadable_code() -> BlindSpot {
    BlindSpot { address: "code".to_owned(), path: String::new(), kind: "unreadable".to_owned() }
}

fn in_code(plan: &Plan, code: &Code, real: &[&Effect]) -> Vec<BlindSpot> {
    // For each form, the kind of the first blind spot inside it.
    let mut kinds: Vec<Option<&str>> = Vec::with_capacity(code.forms.len());
    for form in &code.forms {
        kinds.push(match form.shape {
            Shape::EphemeralVariable(_) => Some("ephemeral"),
            Shape::File { content: None, .. } => Some("file"),
            _ => form.parts.iter().find_map(|part| kinds[part.0 as usize]),
        });
    }
    let mut spots = Vec::new();
    let mut add = |address: &str, path: String, kind: &str| {
        spots.push(BlindSpot { address: shown_address(address), path, kind: kind.to_owned() });
    };
    let mut providers = HashSet::default();
    for effect in real {
        let followed = &code.effects[effect.code];
        for argument in &followed.arguments {
            match (argument.purpose, kinds[argument.form.0 as usize], &argument.path[..]) {
                (Purpose::Known | Purpose::LocalFile, ..) => {}
                (_, Some(kind), path) => add(&effect.address, visible_path(path, &effect.marks), kind),
                (Purpose::Creation | Purpose::Destruction, None, path @ [_, _, Step::Key(name)])
                    if RUN_OR_SENT.contains(&name.as_str()) =>
                {
                    add(&effect.address, shown_path(path), "provisioner");
                }
                _ => {}
            }
        }
        if effect.action == Action::Read && !READ_NOTHING.contains(&effect.type_name.as_str()) {
            add(&effect.address, String::new(), "read");
        }
        if let Some(index) = followed.provider.filter(|index| providers.insert(*index)) {
            let provider = plan.config(effect).provider.as_ref().and_then(|key| plan.provider(key));
            for setting in &code.providers[index].settings {
                if let Some(kind) = kinds[setting.form.0 as usize] {
                    add(provider.map_or("provider", |it| &it.address), shown_path(&setting.path), kind);
                }
            }
        }
    }
    spots
}

fn in_json(plan: &Plan, real: &[&Effect]) -> Vec<BlindSpot> {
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
    source.0.is_empty() || source.reads_local() || source.reads_each()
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
