//! The likely cause of a difference in a value.

use super::context::Side;
use super::findings::DifferenceKind;
use super::sources::reads_local;
use super::walk::{Mismatch, Walk};
use crate::value::{Step, Value, lookup};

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
    let origins = [approved.origin(path), current.origin(path)];
    let from_archive = origins[1].sources.iter().flat_map(|it| it.objects()).any(|it| it.contains("archive_file."));
    if from_archive || matches!(path.last(), Some(Step::Key(key)) if key == "source_code_hash") {
        return Some(
            "An archive's hash differs. File times and modes change it, so build the archive once, or reproducibly."
                .to_owned(),
        );
    }
    // A trial in a scratch context, so that asking doesn't make the module's variables count.
    let scratch = context.scratch?;
    if let Err(cause) = scratch.same_origin(&origins[0], &origins[1], &current.config().module) {
        return Some(cause);
    }
    if reads_local(&origins[1])
        && let names @ [_, ..] = &scratch.changed_variables(&current.config().module)[..]
    {
        return Some(format!("It is set through a local, and these variables differ: {}.", names.join(", ")));
    }
    drift(current, path)
}

pub fn drift(side: Side, path: &[Step]) -> Option<String> {
    let attributes = lookup(&side.plan.drifted, &side.effect.address)?;
    let drifted = match path.first() {
        Some(Step::Key(name)) => attributes.contains(name),
        _ => true,
    };
    drifted.then(|| "It was changed outside Terraform (drift), and the apply would overwrite that.".to_owned())
}
