//! What a comparison could not see.

use foldhash::HashSet;

use super::Matcher;
use crate::parity::blind_spots;
use crate::parity::findings::BlindSpot;
use crate::parity::saved::why_no_code;
use crate::plan::Effect;

impl Matcher<'_, '_> {
    pub(super) fn why_json_alone(&self) -> Option<String> {
        match (self.plans_in_use().find_map(why_no_code), why_no_code(self.current)) {
            (None, None) => None,
            (Some(approved), Some(current)) if approved == current => Some(format!("For both plans, {current}.")),
            (_, Some(why)) => Some(format!("For the current plan, {why}.")),
            (Some(why), None) => Some(format!("For the approved plan, {why}.")),
        }
    }

    pub(super) fn blind_spots(&mut self, real: &[&Effect], phantoms: &[&Effect]) -> Vec<BlindSpot> {
        let compared_code = self.current.code().filter(|_| self.why_json_alone().is_none());
        let mut spots = blind_spots::list(self.current, compared_code, real, phantoms);
        for (index, approved) in self.unspent() {
            let had_no_files = approved.code().is_some_and(|code| !code.has_files) && self.usage[index].appears;
            if self.is_remainder[index] || had_no_files {
                spots.extend(blind_spots::left_from_review(approved, self.current));
            }
        }
        let is_unreadable = self.current.saved.is_some() && self.current.code().is_none();
        if is_unreadable && self.plans_in_use().any(|plan| plan.code().is_some()) {
            spots.push(blind_spots::of_unreadable_code());
        }
        spots.append(&mut self.findings.blind_spots);
        let mut seen = HashSet::default();
        spots.retain(|it| seen.insert((it.address.clone(), it.path.clone())));
        spots
    }
}
