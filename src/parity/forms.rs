//! Whether two expressions were followed to the same form.

use std::cell::{Cell, OnceCell, RefCell};

use foldhash::HashMap;

use super::context::Context;
use super::places::Location;
use crate::plan::{Action, Code, Form, FormId, Observed, Place, Shape, share_a_digest};
use crate::value::Digest;

/// Honest code compares each form about once. Code that is shared in another way in each plan could take their product.
const STEPS_PER_FORM: usize = 64;

/// The code of both plans.
pub struct Codes<'a> {
    pub approved: &'a Code,
    pub current: &'a Code,
    /// Each pair that has been compared, with the first difference inside it.
    compared: RefCell<HashMap<FormPair, Option<FormPair>>>,
    steps_left: Cell<usize>,
    pub changed_lines: OnceCell<Vec<Location>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FormPair {
    pub approved: FormId,
    pub current: FormId,
}

/// What two forms show without their parts.
enum Surface {
    Same,
    Different,
    SameIfPartsAre,
    SameIf(FormPair),
}

/// A pair whose parts are being compared.
struct Open {
    pair: FormPair,
    next_part: usize,
}

impl<'a> Codes<'a> {
    pub fn new(approved: &'a Code, current: &'a Code) -> Self {
        let steps = STEPS_PER_FORM * (approved.forms.len() + current.forms.len());
        Self {
            approved,
            current,
            compared: RefCell::default(),
            steps_left: Cell::new(steps),
            changed_lines: OnceCell::new(),
        }
    }
}

impl Context<'_, '_> {
    /// `Err` holds the first parts that differ. Forms may nest very deeply, so this keeps its own stack.
    pub fn same_form(&self, codes: &Codes, pair: FormPair) -> Result<(), FormPair> {
        let mut compared = codes.compared.borrow_mut();
        let mut open: Vec<Open> = Vec::new();
        let mut next = Some(pair);
        loop {
            let differing = match next.take() {
                Some(pair) => match compared.get(&pair) {
                    Some(known) => *known,
                    None => match self.surface(codes, pair) {
                        Surface::Same => None,
                        Surface::Different => Some(pair).filter(|_| !self.is_waived(codes, pair)),
                        Surface::SameIf(other) => {
                            next = Some(other);
                            None
                        }
                        Surface::SameIfPartsAre => {
                            open.push(Open { pair, next_part: 0 });
                            None
                        }
                    },
                },
                None => {
                    let Some(Open { pair, next_part }) = open.last_mut() else { return Ok(()) };
                    let approved = codes.approved.form(pair.approved).parts.get(*next_part).copied();
                    let current = codes.current.form(pair.current).parts.get(*next_part).copied();
                    *next_part += 1;
                    match (approved, current) {
                        (Some(approved), Some(current)) => {
                            next = Some(FormPair { approved, current });
                            None
                        }
                        _ if approved == current || self.is_waived(codes, *pair) => {
                            compared.insert(*pair, None);
                            open.pop();
                            None
                        }
                        // Only one has this part.
                        _ => Some(FormPair {
                            approved: approved.unwrap_or(pair.approved),
                            current: current.unwrap_or(pair.current),
                        }),
                    }
                }
            };
            if let Some(differing) = differing {
                compared.extend(open.iter().map(|open| (open.pair, Some(differing))));
                return Err(differing);
            }
        }
    }

    fn is_waived(&self, codes: &Codes, pair: FormPair) -> bool {
        match (codes.approved.place(pair.approved), codes.current.place(pair.current)) {
            (Place::RootVariable(approved), Place::RootVariable(current)) => {
                approved == current && self.use_waiver(current)
            }
            _ => false,
        }
    }

    fn surface(&self, codes: &Codes, pair: FormPair) -> Surface {
        let approved = codes.approved.form(pair.approved);
        let current = codes.current.form(pair.current);
        let both_have_files = codes.approved.has_files && codes.current.has_files;
        let same_if = |is_same| if is_same { Surface::Same } else { Surface::Different };
        let surface = match (&approved.shape, &current.shape) {
            _ if share_a_digest(known_value(approved), known_value(current)) => Surface::Same,
            (Shape::Settled, Shape::Settled) => {
                Surface::SameIf(FormPair { approved: approved.parts[0], current: current.parts[0] })
            }
            (Shape::Settled, _) => Surface::SameIf(FormPair { approved: approved.parts[1], ..pair }),
            (_, Shape::Settled) => Surface::SameIf(FormPair { current: current.parts[1], ..pair }),
            // The pieces show what differs, and a waiver may cover it.
            (Shape::Value(_), Shape::Value(_)) if !approved.parts.is_empty() && !current.parts.is_empty() => {
                Surface::SameIfPartsAre
            }
            (Shape::Operation(approved), Shape::Operation(current)) if approved == current => Surface::SameIfPartsAre,
            (
                Shape::Attribute { instance, path, value: then },
                Shape::Attribute { instance: same, path: too, value: now },
            ) => {
                if instance == same && path == too && self.may_have_become(instance, then, now) {
                    self.same_read(codes, instance)
                } else {
                    same_if(instance == same && path == too && self.use_ignore_rule(&format!("{instance}{path}")))
                }
            }
            (Shape::File { content: Some(approved), .. }, Shape::File { content: Some(current), .. }) => {
                same_if(approved == current)
            }
            (Shape::File { content: None, .. }, Shape::File { content: None, .. }) => Surface::SameIfPartsAre,
            (Shape::File { .. }, Shape::File { .. }) if !both_have_files => Surface::SameIfPartsAre,
            (Shape::NamedFiles, Shape::NamedFiles) if both_have_files => Surface::SameIfPartsAre,
            (Shape::NamedFiles, Shape::NamedFiles) => Surface::Same,
            (Shape::EphemeralVariable(approved), Shape::EphemeralVariable(current)) => same_if(approved == current),
            _ => Surface::Different,
        };
        let cost = match surface {
            Surface::Same | Surface::Different => 0,
            Surface::SameIf(_) | Surface::SameIfPartsAre => approved.parts.len() / STEPS_PER_FORM + 1,
        };
        match codes.steps_left.get().checked_sub(cost) {
            Some(left) => {
                codes.steps_left.set(left);
                surface
            }
            None => Surface::Different,
        }
    }

    /// A read that was deferred at review, and is no effect now, must still have the approved arguments.
    fn same_read(&self, codes: &Codes, instance: &str) -> Surface {
        let was_deferred = self.approved.resource(instance).is_some_and(|effect| effect.action == Action::Read);
        if !was_deferred || self.current.changes(instance) {
            return Surface::Same;
        }
        match (codes.approved.arguments_of_read(instance), codes.current.arguments_of_read(instance)) {
            (Some(approved), Some(current)) => Surface::SameIf(FormPair { approved, current }),
            _ => Surface::Different,
        }
    }

    /// Whether an attribute of `instance` is what the approved apply would have read, though its digest is not the same.
    fn may_have_become(&self, instance: &str, at_review: &Observed, now: &Observed) -> bool {
        let is_done = self.done.contains(instance);
        match (at_review, now) {
            // Its own effect is compared, or must be proven done.
            (Observed::Unknown(known_parts), _) if known_parts.is_empty() || is_done => true,
            (Observed::Unknown(approved), Observed::Unknown(current)) if share_a_digest(approved, current) => true,
            // On a retry, a part of an update that is still to come may be known by now.
            (Observed::Unknown(_), _) => !self.done.is_empty() && self.current.changes(instance),
            // A provider may store another spelling than it planned, and the approved apply would have read that too.
            (Observed::Known(_), Observed::Known(_)) => {
                let effect = self.approved.resource(instance);
                is_done && effect.is_some_and(|effect| effect.action.creates() || effect.action == Action::Read)
            }
            (Observed::Known(_), Observed::Unknown(_)) => false,
        }
    }
}

fn known_value(form: &Form) -> &[Digest] {
    match &form.shape {
        Shape::Value(digest) => std::slice::from_ref(digest),
        Shape::Attribute { value: Observed::Known(digests), .. } => digests,
        _ => &[],
    }
}
