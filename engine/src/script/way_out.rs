//! Statements by which data could come to connect to another server.

use super::psql::{self, unquoted};

const TRUSTED_LANGUAGES: [&str; 7] = ["sql", "plpgsql", "plperl", "pltcl", "plv8", "pllua", "internal"];
/// Extensions that are known to open no connection. Any other might.
const SELF_CONTAINED: &str = "amcheck autoinc bloom btree_gin btree_gist citext cube dict_int dict_xsyn earthdistance \
    fuzzystrmatch hstore hypopg insert_username intagg intarray isn lo ltree moddatetime pageinspect pg_buffercache \
    pg_freespacemap pg_prewarm pg_stat_statements pg_trgm pg_visibility pg_walinspect pgcrypto pgrowlocks pgstattuple \
    plpgsql postgis refint seg sslinfo tablefunc tcn tsm_system_rows tsm_system_time unaccent uuid-ossp vector";

/// What the statement makes, if that could: "the extension dblink".
pub fn way_out(statement: &str) -> Option<String> {
    let words = psql::outer_words(statement);
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let is_a_routine = match words[..] {
        ["create", ..] => words.contains(&"function") || words.contains(&"procedure"),
        _ => words.first() == Some(&"do"),
    };
    let language = words.windows(2).find(|two| is_a_routine && two[0] == "language");
    match (&words[..], language.map(|two| unquoted(two[1]).to_lowercase())) {
        (["create", "extension", "if", "not", "exists", name, ..] | ["create", "extension", name, ..], _) => {
            let name = unquoted(name);
            SELF_CONTAINED.split(' ').all(|known| known != name).then(|| format!("the extension {name}"))
        }
        (["create", "server", ..], _) => Some("a foreign server".to_owned()),
        (["create", "subscription", ..], _) => Some("a subscription".to_owned()),
        (_, Some(name)) if !TRUSTED_LANGUAGES.contains(&name.as_str()) => {
            Some(format!("a function in the language {name}"))
        }
        _ if psql::copies_with_a_program(statement, is_a_routine) => {
            Some("a COPY that runs a program".to_owned())
        }
        // A body may make an extension among its other statements.
        _ => (words.iter().filter(|word| is_a_routine && word.ends_with(['\'', '$']))).find_map(|body| {
            let body = unquoted(body);
            body.to_ascii_lowercase().match_indices("create").find_map(|(at, _)| way_out(&body[at..]))
        }),
    }
}
