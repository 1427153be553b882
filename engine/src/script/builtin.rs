//! The three standard workloads, which send the same statements as pgbench's.

use super::error::quoted;

const TPCB_LIKE: &str = r"\set aid random(1, 100000 * :scale)
\set bid random(1, 1 * :scale)
\set tid random(1, 10 * :scale)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = :bid;
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, :bid, :aid, :delta, CURRENT_TIMESTAMP);
END;
";

const SIMPLE_UPDATE: &str = r"\set aid random(1, 100000 * :scale)
\set bid random(1, 1 * :scale)
\set tid random(1, 10 * :scale)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, :bid, :aid, :delta, CURRENT_TIMESTAMP);
END;
";

const SELECT_ONLY: &str = r"\set aid random(1, 100000 * :scale)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    TpcbLike,
    SimpleUpdate,
    SelectOnly,
}

/// A name that is the start of no built-in script's name, or of several.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{} built-in script {}; choose from {}",
    if *.is_ambiguous { "ambiguous" } else { "unknown" },
    quoted(.prefix),
    Builtin::ALL.map(Builtin::name).join(", ")
)]
pub struct UnknownBuiltin {
    prefix: String,
    is_ambiguous: bool,
}

impl Builtin {
    pub const ALL: [Builtin; 3] = [Self::TpcbLike, Self::SimpleUpdate, Self::SelectOnly];

    pub fn name(self) -> &'static str {
        match self {
            Self::TpcbLike => "tpcb-like",
            Self::SimpleUpdate => "simple-update",
            Self::SelectOnly => "select-only",
        }
    }

    /// What pgbench's summary calls it.
    pub fn label(self) -> &'static str {
        match self {
            Self::TpcbLike => "<builtin: TPC-B (sort of)>",
            Self::SimpleUpdate => "<builtin: simple update>",
            Self::SelectOnly => "<builtin: select only>",
        }
    }

    pub fn source(self) -> &'static str {
        match self {
            Self::TpcbLike => TPCB_LIKE,
            Self::SimpleUpdate => SIMPLE_UPDATE,
            Self::SelectOnly => SELECT_ONLY,
        }
    }

    /// Whether running it changes the tables.
    pub fn writes(self) -> bool {
        self != Self::SelectOnly
    }

    /// The one script whose name starts with `prefix`, in any letter case.
    pub fn find(prefix: &str) -> Result<Builtin, UnknownBuiltin> {
        let lowercase = prefix.to_ascii_lowercase();
        let mut matches = Self::ALL.into_iter().filter(|builtin| builtin.name().starts_with(&lowercase));
        match (matches.next(), matches.next()) {
            (Some(only), None) => Ok(only),
            (_, second) => Err(UnknownBuiltin { prefix: prefix.to_owned(), is_ambiguous: second.is_some() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::{Names, Script};

    #[test]
    fn every_builtin_loads() {
        let lengths = Builtin::ALL.map(|builtin| {
            Script::parse(builtin.name(), builtin.source(), &mut Names::new()).unwrap().commands.len()
        });
        assert_eq!(lengths, [11, 9, 2]);
        assert_eq!(Builtin::ALL.map(Builtin::writes), [true, true, false]);
    }

    #[test]
    fn a_unique_prefix_finds_a_builtin() {
        assert_eq!(Builtin::find("SE"), Ok(Builtin::SelectOnly));
        assert_eq!(
            Builtin::find("s").unwrap_err().to_string(),
            r#"ambiguous built-in script "s"; choose from tpcb-like, simple-update, select-only"#
        );
        assert!(Builtin::find("tpcc").unwrap_err().to_string().starts_with("unknown"));
    }
}
