//! What a dump in plain SQL holds, and where. An archive's schema is read the same way, once turned into SQL.

use super::Roles;
use super::restore_order::{DumpEntry, RestoreOrder};
use crate::script::psql::{self, unquoted};
use std::collections::{BTreeMap, BTreeSet};

/// What a build may have been compiled without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Icu,
    Lz4,
}

/// Of the one database that is to be restored.
#[derive(Debug, Default)]
pub struct DumpContents {
    pub extensions: Vec<String>,
    pub features: BTreeSet<Feature>,
    /// The first thing, other than an extension, by which it could connect elsewhere.
    pub way_out: Option<String>,
    /// Of CREATE DATABASE, such as `LC_COLLATE`. Without that statement, only the encoding is known.
    pub options: BTreeMap<String, String>,
    /// Its owner and grants, as statements about our database.
    pub privileges: Vec<String>,
    pub has_row_security: bool,
    pub roles: Roles,
    pub(super) schedule: RestoreOrder,
    /// Until then, a DROP is one of those that `--clean` begins with.
    pub(super) has_objects: bool,
}

impl DumpContents {
    pub fn entries(&self) -> &[DumpEntry] {
        &self.schedule.entries
    }

    pub(super) fn note(&mut self, words: &[&str], text: &str) {
        let (first, has) = (words.first().copied(), |word: &str| words.contains(&word));
        self.has_objects |= matches!(first, Some("create" | "copy" | "insert"))
            && !words.starts_with(&["create", "or", "replace", "view"]);
        match words {
            ["insert" | "copy" | "comment", ..] => return,
            ["create", "extension", "if", "not", "exists", name, ..] | ["create", "extension", name, ..] => {
                self.extensions.push(unquoted(name));
            }
            ["alter", "table", .., "enable", "row", "level", "security"] => self.has_row_security = true,
            _ => {}
        }
        let inner = Vec::from_iter(psql::tokens(text).map(str::to_ascii_lowercase));
        let acts_on_rows = first == Some("create")
            && (has("trigger") || has("rule"))
            && has("on")
            && !has("returns")
            && !has("event");
        if acts_on_rows || (words.get(1) == Some(&"table") && inner.iter().any(|word| word == "references")) {
            self.schedule.note_effects_of_rows();
        }
        let is_icus = |name: &str| name.ends_with("-x-icu\"");
        for index in 0..inner.len() {
            self.features.extend(
                match &Vec::from_iter(inner[index..].iter().take(4).map(String::as_str))[..] {
                    ["provider", "=", "icu" | "'icu'", ..] if has("collation") => Some(Feature::Icu),
                    ["collate", name, ..] | ["collate", _, ".", name] if is_icus(name) => Some(Feature::Icu),
                    ["compression", "lz4", ..] => Some(Feature::Lz4),
                    _ => None,
                },
            );
        }
        self.way_out = self.way_out.take().or_else(|| crate::script::way_out(text));
    }
}

#[cfg(test)]
mod tests {
    use super::super::RestoreStage;
    use super::*;
    use anyhow::Result;
    use std::path::Path;

    const DUMP: &str = "-- PostgreSQL database dump
\\restrict key
SET client_encoding = 'UTF8';
ALTER TABLE ONLY t DROP CONSTRAINT k;
DROP TABLE t;
CREATE DATABASE app WITH TEMPLATE = template0 ENCODING = 'LATIN1' LOCALE_PROVIDER = libc LOCALE = 'de_DE';
ALTER DATABASE app OWNER TO \"A b\";
ALTER DATABASE app SET search_path TO '$user', 'shop';
ALTER DATABASE app SET \"app.token\" TO 'x';
ALTER ROLE web IN DATABASE app SET random_page_cost = 1.1;
ALTER ROLE web IN DATABASE other SET jit = off;
\\connect -reuse-previous=on \"dbname='app'\"
CREATE EXTENSION IF NOT EXISTS \"uuid-ossp\" WITH SCHEMA public;
GRANT SELECT (role) ON TABLE s.role TO c, PUBLIC;
COPY t (a) FROM stdin;
CREATE ROLE d;
\\! ls
\\.
CREATE INDEX i ON t (a);
COMMENT ON INDEX i IS 'to program ''x''';
ALTER TABLE ONLY t ADD CONSTRAINT k PRIMARY KEY (a);
CREATE MATERIALIZED VIEW m AS SELECT 1;
CREATE INDEX j ON m (a);
CREATE POLICY p ON t TO e, pg_monitor USING (a IN (SELECT b FROM f));
CREATE SUBSCRIPTION s CONNECTION 'x' PUBLICATION p;
-- PostgreSQL database dump complete
";

    fn read(text: &str) -> Result<DumpContents> {
        DumpContents::read(Path::new("d"), text.as_bytes(), Roles::default(), None, false)
    }

    #[test]
    fn only_objects_are_entries_and_only_neighbours_share_a_stage() {
        for text in [DUMP.to_owned(), DUMP.replace('\n', "\r\n")] {
            let contents = read(&text).unwrap();
            let entry = |it: &DumpEntry| {
                (it.stage, it.is_remark, text[it.range.start as usize..it.range.end as usize].lines().count())
            };
            let (in_order, index) = ((RestoreStage::InOrder, false, 1), (RestoreStage::Index, false, 1));
            assert_eq!(
                Vec::from_iter(contents.entries().iter().map(entry)),
                [
                    (RestoreStage::InOrder, false, 2),
                    (RestoreStage::Data, false, 4),
                    index,
                    (RestoreStage::Index, true, 1),
                    index,
                    in_order,
                    index,
                    in_order
                ]
            );
            assert_eq!([&contents.options["ENCODING"], &contents.options["LOCALE"]], ["LATIN1", "de_DE"]);
            assert_eq!(
                [&contents.extensions, &contents.privileges],
                [&["uuid-ossp"], &["alter database pgversus owner to \"A b\""]]
            );
            assert_eq!(Vec::from_iter(&contents.roles.named), ["A b", "c", "e", "web"]);
            assert_eq!(
                Vec::from_iter(contents.roles.settings.iter().map(|it| it.value.as_deref().ok())),
                [Some("\"$user\", shop"), None, Some("1.1")]
            );
            assert_eq!(contents.way_out, None, "its subscription is left out");
        }
    }

    #[test]
    fn a_dump_that_is_cut_off_or_runs_a_program_is_refused() {
        let refusal = |text: &str| format!("{:#}", read(text).unwrap_err());
        assert!(refusal(&DUMP[..DUMP.len() - 30]).contains("cut off"));
        assert!(refusal("CREATE TABLE t ();\nCOPY t FROM stdin;\n1\n").contains("line 2 has no end"));
        assert!(refusal(&DUMP.replace("COPY t", "-- t")).starts_with("d:17: this line would run a program"));
        assert!(refusal("id,name\n1,a\n").contains("--setup"));
    }
}
