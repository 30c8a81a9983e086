//! Finds the operation that a method and a path stand for.

use serde_json::Value;

use super::Breach;
use super::document::{DOCUMENT, resolve};

pub struct Operation {
    template: &'static str,
    pub json: &'static Value,
}

impl Operation {
    /// Where several templates fit, the one with the most fixed segments wins.
    pub fn find(method: &str, path: &str) -> Result<Self, Breach> {
        let method = method.to_lowercase();
        let segments: Vec<_> = path.split('/').collect();
        // This spares parsing the parts that can't fit.
        let candidates = DOCUMENT.paths.iter().filter(|(template, _)| fixed(template).all(|it| segments.contains(&it)));
        candidates
            .filter_map(|(template, part)| Some(Self { template, json: part.json().get(&method)? }))
            .filter(|operation| operation.fits(&Vec::from_iter(operation.template.split('/')), &segments))
            .max_by_key(|operation| fixed(operation.template).count())
            .ok_or("there is no such route".into())
    }

    /// `place` is `path` or `query`.
    pub fn parameter(&self, place: &str, name: &str) -> Option<&'static Value> {
        let mut parameters = self.json["parameters"].as_array()?.iter().map(resolve);
        parameters.find(|parameter| parameter["in"] == place && parameter["name"] == name)
    }

    fn fits(&self, template: &[&str], path: &[&str]) -> bool {
        let ([expected, template_rest @ ..], [actual, path_rest @ ..]) = (template, path) else {
            return template.is_empty() && path.is_empty();
        };
        let Some(parameter) = self.parameter("path", expected.trim_matches(['{', '}'])).filter(|_| !is_fixed(expected))
        else {
            return expected == actual && self.fits(template_rest, path_rest);
        };
        if parameter["schema"]["type"] == "integer" && actual.parse::<i64>().is_err() {
            return false;
        }
        let may_hold_slashes = parameter["x-multi-segment"] == true;
        self.fits(template_rest, path_rest) || (may_hold_slashes && self.fits(template, path_rest))
    }
}

fn is_fixed(segment: &str) -> bool {
    !segment.starts_with('{')
}

fn fixed(template: &str) -> impl Iterator<Item = &str> {
    template.split('/').filter(|segment| is_fixed(segment))
}
