//! The likely cause of a difference in a value.

use super::context::{Context, Origins, Side};
use super::findings::DifferenceKind;
use super::names::first_few;
use super::walk::{Mismatch, Walk};
use crate::value::{Step, Text, Value, lookup};

const ARCHIVE: &str =
    "An archive's hash differs. File times and modes change it, so build the archive once, or reproducibly.";
const APPLIED: &str = "It changed after the review, by another apply or outside Terraform.";
const PLAN_TIME: &str = "plantimestamp() differs in every plan. timestamp() is unknown until the apply, and matches.";

pub fn likely_cause(walk: &Walk, mismatch: &Mismatch) -> Option<String> {
    let path = &mismatch.path;
    if matches!(mismatch.kind, DifferenceKind::Before | DifferenceKind::Identity) {
        return drift(walk.current, path).or_else(|| Some(APPLIED.to_owned()));
    }
    if holds_plan_time(mismatch.approved, walk.approved) && holds_plan_time(mismatch.current, walk.current) {
        return Some(PLAN_TIME.to_owned());
    }
    if matches!(path.last(), Some(Step::Key(key)) if key == "source_code_hash") {
        return Some(ARCHIVE.to_owned());
    }
    let origins = walk.origins(path);
    let find = || in_origins(walk.context, &origins, &walk.current.config().module);
    walk.context.memo.origin_causes.get(&origins, find).or_else(|| drift(walk.current, path))
}

fn holds_plan_time(value: Option<&Value>, side: Side) -> bool {
    let time = side.plan.timestamp.as_str();
    !time.is_empty() && value.and_then(Value::as_str).is_some_and(|text| text.contains(time))
}

fn in_origins(context: &Context, origins: &Origins, module: &Text) -> Option<String> {
    if origins.current.sources().flat_map(|it| it.objects()).any(|it| it.contains("archive_file.")) {
        return Some(ARCHIVE.to_owned());
    }
    let context = context.for_causes?;
    if let Err(cause) = context.same_origin(origins, module) {
        return Some(cause);
    }
    if !origins.current.reads_local() {
        return None;
    }
    let names = context.changed_variables(module);
    let cause = || format!("It is set through a local, and these variables differ: {}.", first_few(names.iter()));
    (!names.is_empty()).then(cause)
}

pub fn drift(side: Side, path: &[Step]) -> Option<String> {
    let attributes = lookup(&side.plan.drifted, &side.effect.address)?;
    let drifted = match path.first() {
        Some(Step::Key(name)) => attributes.binary_search(name).is_ok(),
        _ => true,
    };
    drifted.then(|| "It was changed outside Terraform (drift), and the apply would overwrite that.".to_owned())
}
