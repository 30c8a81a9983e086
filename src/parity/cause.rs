//! The likely cause of a difference in a value.

use super::context::{Context, Side};
use super::findings::DifferenceKind;
use super::names::first_few;
use super::sources::reads_local;
use super::walk::{Mismatch, Walk};
use crate::plan::Origin;
use crate::value::{Step, Text, Value, lookup};

const ARCHIVE: &str =
    "An archive's hash differs. File times and modes change it, so build the archive once, or reproducibly.";

pub fn likely_cause(walk: &Walk, Mismatch { path, kind, values }: &Mismatch) -> Option<String> {
    let (context, approved, current) = (walk.context, walk.approved, walk.current);
    if matches!(kind, DifferenceKind::Before | DifferenceKind::Identity) {
        let applied = "It changed after the review, by another apply or outside Terraform.";
        return drift(current, path).or_else(|| Some(applied.to_owned()));
    }
    let holds_time = |value: Option<&Value>, side: Side| {
        let time = side.plan.timestamp.as_str();
        !time.is_empty() && value.and_then(Value::as_str).is_some_and(|text| text.contains(time))
    };
    if holds_time(values[0], approved) && holds_time(values[1], current) {
        return Some(
            "plantimestamp() differs in every plan. timestamp() is unknown until the apply, and matches.".to_owned(),
        );
    }
    if matches!(path.last(), Some(Step::Key(key)) if key == "source_code_hash") {
        return Some(ARCHIVE.to_owned());
    }
    let origins = [approved.origin(path), current.origin(path)];
    let cause = context.memo.origin_causes.get(&origins, || in_origin(context, &origins, &current.config().module));
    cause.or_else(|| drift(current, path))
}

fn in_origin(context: &Context, origins @ [_, current]: &[Origin; 2], module: &Text) -> Option<String> {
    if current.sources().flat_map(|it| it.objects()).any(|it| it.contains("archive_file.")) {
        return Some(ARCHIVE.to_owned());
    }
    // A trial in a for_causes context, so that asking doesn't make the module's variables count.
    let for_causes = context.for_causes?;
    if let Err(cause) = for_causes.same_origin(origins, module) {
        return Some(cause);
    }
    let names = reads_local(current).then(|| for_causes.changed_variables(module)).filter(|names| !names.is_empty())?;
    Some(format!("It is set through a local, and these variables differ: {}.", first_few(names.iter())))
}

pub fn drift(side: Side, path: &[Step]) -> Option<String> {
    let attributes = lookup(&side.plan.drifted, &side.effect.address)?;
    let drifted = match path.first() {
        Some(Step::Key(name)) => attributes.binary_search(name).is_ok(),
        _ => true,
    };
    drifted.then(|| "It was changed outside Terraform (drift), and the apply would overwrite that.".to_owned())
}
