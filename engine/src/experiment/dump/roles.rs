//! The roles that a dump defines or names, without their passwords and limits.

use super::DumpedSetting;
use crate::script::psql::unquoted;
use std::collections::BTreeSet;

const ATTRIBUTES: [&str; 6] = ["superuser", "inherit", "createrole", "createdb", "replication", "bypassrls"];

#[derive(Debug, Default)]
pub struct Roles {
    /// All that have to be made.
    pub named: BTreeSet<String>,
    /// Those whose attributes and memberships are known.
    pub defined: BTreeSet<String>,
    /// Each a role and one word for ALTER ROLE, in the dump's order.
    pub attributes: Vec<(String, String)>,
    pub memberships: Vec<Membership>,
    /// Those of the database too, which hold for every role.
    pub settings: Vec<DumpedSetting>,
}

#[derive(Debug)]
pub struct Membership {
    pub group: String,
    pub member: String,
    /// From 16, a membership may say so itself.
    pub inherits: Option<bool>,
}

impl Roles {
    /// `words` follow the role's name in CREATE ROLE or ALTER ROLE.
    pub(super) fn define(&mut self, written: &str, words: &[&str]) {
        let Some(role) = self.name(written) else { return };
        for (index, word) in words.iter().enumerate() {
            match (word.strip_prefix("no").unwrap_or(word), &words[index + 1..]) {
                (bare, _) if ATTRIBUTES.contains(&bare) => {
                    self.attributes.push((role.clone(), (*word).to_owned()))
                }
                ("in", ["role" | "group", groups @ ..]) => self.join(groups, &[written]),
                _ => {}
            }
        }
        self.defined.insert(role);
    }

    /// Each begins with a list of names. Options follow the members.
    pub(super) fn join(&mut self, groups: &[&str], members: &[&str]) {
        let option = members.windows(2).find(|two| two[0] == "inherit");
        let inherits = option.map(|two| two[1] != "false");
        for group in list(groups) {
            self.name(group);
            for member in list(members) {
                let member = self.name(member);
                self.memberships.extend(member.map(|member| Membership {
                    group: unquoted(group),
                    member,
                    inherits,
                }));
            }
        }
    }

    /// Takes the names from any other statement.
    pub(super) fn note(&mut self, words: &[&str]) {
        let has_grantees =
            matches!(words, ["grant" | "revoke", ..] | ["alter", "default", ..] | [_, "policy", ..]);
        for index in 0..words.len() {
            let names = match &words[index..] {
                ["to" | "from", names @ ..]
                | ["for", "role" | "user", names @ ..]
                | ["granted", "by", names @ ..]
                    if has_grantees =>
                {
                    names
                }
                ["owner", "to", names @ ..]
                | ["authorization", names @ ..]
                | ["mapping", "for", names @ ..] => names,
                ["set", "role", names @ ..] if index == 0 => names,
                _ => continue,
            };
            list(names).for_each(|name| drop(self.name(name)));
        }
    }

    /// None if it stands for no role that could be made.
    pub(super) fn name(&mut self, word: &str) -> Option<String> {
        const KEYWORDS: [&str; 8] =
            ["current_user", "session_user", "current_role", "user", "default", "all", "to", "="];
        let name = unquoted(word);
        let is_reserved = ["public", "none", ""].contains(&name.as_str()) || name.starts_with("pg_");
        (!is_reserved && !KEYWORDS.contains(&word)).then(|| self.named.insert(name.clone())).map(|_| name)
    }
}

/// The names at the start of `words`, as far as commas join them.
fn list<'a>(words: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    let count = 1 + words.iter().skip(1).step_by(2).take_while(|word| **word == ",").count();
    words.iter().copied().step_by(2).take(count)
}
