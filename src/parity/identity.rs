//! Whether two effects start from the same object.

use super::findings::DifferenceKind;
use super::walk::{Mode, Walk};
use crate::rules::Equivalence;
use crate::value::Step;

impl Walk<'_, '_> {
    pub fn identities(&mut self) {
        if self.approved.effect.before != self.current.effect.before {
            self.identity_attributes();
        }
        self.provider_identities();
        self.path.clear();
    }

    /// The attributes that the rules name, such as `id`.
    fn identity_attributes(&mut self) {
        for path in self.rules().paths(Equivalence::Identity).collect::<Vec<_>>() {
            let Some(approved) = self.approved.effect.before.at(&path) else { continue };
            let Some(current) = self.current.effect.before.at(&path) else { continue };
            if approved.is_empty() && current.is_empty() {
                continue;
            }
            self.path = path;
            let is_waived = self.rules().at(&self.path).any(|rule| match rule.equivalence {
                Equivalence::Ignore => true,
                Equivalence::StateOnly => self.is_state_only(),
                _ => false,
            });
            if !is_waived && !self.agree(Some(approved), Some(current), Mode::Exact) {
                self.differ(DifferenceKind::Identity, Some(approved), Some(current));
            }
        }
    }

    /// The provider's own identity objects. An upgrade may add parts to one, or fill in empty ones.
    fn provider_identities(&mut self) {
        let Some(approved_parts) = &self.approved.effect.identity else { return };
        let Some(current_parts) = &self.current.effect.identity else { return };
        for (key, approved) in approved_parts.fields() {
            let Some(current) = current_parts.get(key) else { continue };
            if approved.is_empty() || current.is_empty() {
                continue;
            }
            self.path = vec![Step::Key("identity".into()), Step::Key(key.clone())];
            if !self.agree(Some(approved), Some(current), Mode::Exact) {
                self.differ(DifferenceKind::Identity, Some(approved), Some(current));
            }
        }
    }
}
