//! The provisioners that an effect runs, their connections, and the files that they name.

use std::collections::BTreeSet;
use std::ops::RangeFrom;

use smol_str::format_smolstr;

use super::Follower;
use super::effects::FollowedArgument;
use super::files::as_path;
use super::graph::{Id, Node};
use super::scopes::{Environment, Which};
use crate::plan::{Action, Address, Effect, Kind, Purpose};
use crate::rules::Rules;
use crate::source::syntax::{Body, Item};
use crate::value::{Path, Step, Text, without_keys};

/// These settings are text for the other machine, so their words name no file of the checkout.
const REMOTE_SETTINGS: [&str; 3] = ["inline", "destination", "content"];

impl Follower<'_> {
    /// Those of the resource's own block, if it has one, and those of `removed` blocks, numbered in that order.
    pub(super) fn provisioners(
        &mut self,
        effect: &Effect,
        own: Option<(&Body, &Environment)>,
        which: &Which,
    ) -> Vec<FollowedArgument> {
        let resource = Text::from(Address::parse(&effect.address).resource);
        let mut numbers = 0..;
        let mut found = own.map_or(Vec::new(), |(block, environment)| {
            self.provisioners_of(effect, block, &resource, environment, &mut numbers)
        });
        if !effect.action.destroys() {
            return found;
        }
        for removed in self.whole_plan.removed.get(without_keys(&effect.address).as_str()).cloned().unwrap_or_default()
        {
            let module = self.scopes.module_of(removed.scope);
            let block = &module.removed[removed.index];
            let environment = self.inside(removed.scope, &resource, block, which);
            found.extend(self.provisioners_of(effect, block, &resource, &environment, &mut numbers));
        }
        found
    }

    fn provisioners_of(
        &mut self,
        effect: &Effect,
        block: &Body,
        resource: &Text,
        environment: &Environment,
        numbers: &mut RangeFrom<usize>,
    ) -> Vec<FollowedArgument> {
        let is_first_block = numbers.start == 0;
        let mut found = Vec::new();
        let mut connected = Vec::new();
        for (provisioner, index) in block.blocks("provisioner").zip(numbers) {
            let (Some(kind), Some(body)) = (provisioner.label(), provisioner.body()) else { continue };
            let Some(purpose) = purpose_in(effect, body) else { continue };
            // The effect's own values are compared as part of it.
            let environment = environment.with("self", self.graph.operation("self", &[]));
            let at = [Step::Key("provisioners".into()), Step::Index(index)];
            let name = format_smolstr!("{resource}.provisioner");
            let mut settings = self.in_item(provisioner, &name, |it| it.settings(kind, body, &name, &environment));
            for (path, _) in &mut settings {
                path.splice(0..0, at.clone());
            }
            if kind != "local-exec" {
                settings.extend(self.connection(body, &at, &name, &environment));
                if !connected.contains(&purpose) {
                    connected.push(purpose);
                    // Two blocks must not share a path.
                    let shared_at = [Step::Key(format_smolstr!("block of provisioner {index}"))];
                    settings.extend(self.connection(
                        block,
                        if is_first_block { &[] } else { &shared_at },
                        resource,
                        &environment,
                    ));
                }
            }
            let rules = Rules::built_in_for_type(&effect.type_name);
            settings.retain(|(path, _)| !rules.is_credential(path));
            found.extend(settings.into_iter().map(|(path, value)| FollowedArgument { path, purpose, value }));
        }
        found
    }

    fn settings(&mut self, kind: &Text, body: &Body, name: &Text, environment: &Environment) -> Vec<(Path, Id)> {
        let on_failure = body.word("on_failure").map_or("fail", Text::as_str);
        let mut settings = vec![
            (vec![Step::Key("type".into())], self.graph.string(kind.clone())),
            (vec![Step::Key("on_failure".into())], self.graph.string(on_failure)),
        ];
        let arguments = self.body_without(body, &["when", "on_failure", "connection"], name, environment);
        let folder = self.select(arguments, &Step::Key("working_dir".into()));
        let folder = self.rough_text(folder).and_then(|text| as_path(&text)).unwrap_or_else(|| ".".to_owned());
        self.files.find(&folder);
        for (key, value) in self.fields_of(arguments) {
            let texts = if REMOTE_SETTINGS.contains(&key.as_str()) { BTreeSet::new() } else { self.texts_in(value) };
            let words = texts.iter().flat_map(|text| paths_in(text).chain([text.as_str()]));
            // An absolute path names a program of the runner, unless it starts with the working folder.
            let path = |word: &str| match as_path(word).filter(|path| !path.starts_with('/'))? {
                path if path == word => Some(format!("{folder}/{path}")),
                from_working_folder => Some(from_working_folder),
            };
            let paths = words.filter_map(path).collect();
            let position = self.graph.position_of(value);
            let with_files = self.at(position, |follower| {
                let files = follower.named_files(paths);
                follower.graph.operation("with its files", &[value, files])
            });
            settings.push((vec![Step::Key(key)], with_files));
        }
        settings
    }

    fn connection(&mut self, holder: &Body, at: &[Step], name: &Text, environment: &Environment) -> Vec<(Path, Id)> {
        let Some(body) = holder.blocks("connection").find_map(Item::body) else { return Vec::new() };
        let settings = self.body_without(body, &[], &format_smolstr!("{name}.connection"), environment);
        let path = |key| [at, &[Step::Key("connection".into()), Step::Key(key)]].concat();
        self.fields_of(settings).into_iter().map(|(key, value)| (path(key), value)).collect()
    }

    fn fields_of(&self, object: Id) -> Vec<(Text, Id)> {
        let Node::Object(fields) = self.graph.node(object) else { return Vec::new() };
        fields.iter().map(|field| (field.key.clone(), field.value)).collect()
    }
}

/// `None` if the effect doesn't run this provisioner.
fn purpose_in(effect: &Effect, provisioner: &Body) -> Option<Purpose> {
    let action: &Action = Some(&effect.action).filter(|_| effect.kind == Kind::Resource)?;
    match provisioner.word("when").map(Text::as_str) {
        Some("destroy") => action.destroys().then_some(Purpose::Destruction),
        _ => action.creates().then_some(Purpose::Creation),
    }
}

/// The words of a shell command, without those that it writes to. On a retry, they may be there already.
fn paths_in(command: &str) -> impl Iterator<Item = &str> {
    let is_separator = |it: char| it.is_whitespace() || "\"'`;|&()<=,@".contains(it);
    command.split('>').enumerate().flat_map(move |(index, part)| {
        part.split(is_separator).filter(|word| !word.is_empty()).skip(usize::from(index > 0 && !part.starts_with('&')))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_names_what_it_reads_and_not_what_it_writes() {
        let words: Vec<_> = super::paths_in("sh 'a.sh' --in=b.json <c.txt >> out/log 2>&1;./d.sh").collect();
        assert_eq!(words, ["sh", "a.sh", "--in", "b.json", "c.txt", "2", "1", "./d.sh"]);
    }
}
