//! pgbench's four tables, with its columns, rows and steps.

use crate::experiment::Tables;
use crate::progress::Status;
use crate::wire::Connection;
use anyhow::{Context, Result, anyhow};
use postgres_protocol::escape::escape_identifier;

const TABLES: [&str; 4] = ["accounts", "branches", "history", "tellers"];
const ACCOUNTS_PER_BRANCH: u64 = 100_000;
/// From this scale, account numbers no longer fit 32 bits.
const BIGINT_SCALE: u32 = 20_000;
const ROWS_PER_MESSAGE: u64 = 10_000;

/// Where the tables go, and how they are stored.
#[derive(Clone, Default)]
pub struct Layout {
    /// None is wherever the search path leads.
    pub schema: Option<String>,
    /// None is 100.
    pub fillfactor: Option<u8>,
    pub unlogged: bool,
    /// Of the accounts. Zero is an ordinary table.
    pub partitions: u32,
    pub partition_by_hash: bool,
    pub tablespace: Option<String>,
    pub index_tablespace: Option<String>,
    /// For a server too old for COPY FREEZE.
    pub never_freeze: bool,
}

impl Layout {
    fn name(&self, table: &str) -> String {
        let schema = self.schema.as_ref().map(|schema| escape_identifier(schema) + ".");
        format!("{}pgbench_{table}", schema.unwrap_or_default())
    }

    fn all_names(&self) -> String {
        TABLES.map(|table| self.name(table)).join(", ")
    }
}

/// A table that is filled with ids from 1, each with its branch and a balance of zero.
struct Filled {
    table: &'static str,
    key: &'static str,
    columns: &'static str,
    rows_per_branch: u64,
}

const FILLED: [Filled; 3] = [
    Filled { table: "branches", key: "bid", columns: "bid, bbalance", rows_per_branch: 1 },
    Filled { table: "tellers", key: "tid", columns: "tid, bid, tbalance", rows_per_branch: 10 },
    Filled {
        table: "accounts",
        key: "aid",
        columns: "aid, bid, abalance, filler",
        rows_per_branch: ACCOUNTS_PER_BRANCH,
    },
];

/// Each is a table, its column, and the table that it refers to.
const FOREIGN_KEYS: [(&str, &str, &str); 5] = [
    ("tellers", "bid", "branches"),
    ("accounts", "bid", "branches"),
    ("history", "bid", "branches"),
    ("history", "tid", "tellers"),
    ("history", "aid", "accounts"),
];

impl Filled {
    fn has_branch_column(&self) -> bool {
        self.rows_per_branch > 1
    }

    /// The other fillers are NULL.
    fn has_blank_filler(&self) -> bool {
        self.rows_per_branch == ACCOUNTS_PER_BRANCH
    }
}

/// The size of the tables with their indexes.
pub fn bytes_at_scale(scale: u32) -> u64 {
    u64::from(scale) * 15_700_000
}

/// Of the tables that the search path leads to.
pub fn scale_of_tables(session: &mut Connection) -> Result<u32> {
    let counted = session.query_row("SELECT count(*) FROM pgbench_branches").and_then(|row| row.get(0));
    match counted.map_err(|error| anyhow!("cannot count pgbench's branches: {error}"))? {
        0 => Err(anyhow!("pgbench's tables are empty")),
        scale => Ok(scale),
    }
}

pub fn load(session: &mut Connection, tables: &Tables, layout: &Layout) -> Result<()> {
    tables.steps.letters().try_for_each(|step| run_step(session, step, tables.scale, layout))
}

/// `step` is one of the letters of pgbench's `-I`.
pub fn run_step(session: &mut Connection, step: char, scale: u32, layout: &Layout) -> Result<()> {
    let statements = match step {
        'd' => vec![format!("DROP TABLE IF EXISTS {}", layout.all_names())],
        't' => creation(scale, layout),
        'g' | 'G' => return fill(session, step == 'g', scale, layout).context("cannot fill pgbench's tables"),
        'v' => TABLES.map(|table| format!("VACUUM ANALYZE {}", layout.name(table))).into(),
        'p' => {
            let place = in_tablespace(" USING INDEX", &layout.index_tablespace);
            let keyed = FILLED.map(|filled| (layout.name(filled.table), filled.key));
            keyed.map(|(table, key)| format!("ALTER TABLE {table} ADD PRIMARY KEY ({key}){place}")).into()
        }
        _ => FOREIGN_KEYS
            .map(|(table, column, other)| {
                format!(
                    "ALTER TABLE {} ADD CONSTRAINT pgbench_{table}_{column}_fkey FOREIGN KEY ({column}) REFERENCES {}",
                    layout.name(table),
                    layout.name(other)
                )
            })
            .into(),
    };
    for statement in statements {
        session.query(&statement).with_context(|| format!("cannot make pgbench's tables (step {step})"))?;
    }
    Ok(())
}

fn in_tablespace(opening: &str, name: &Option<String>) -> String {
    name.as_ref().map(|name| format!("{opening} TABLESPACE {}", escape_identifier(name))).unwrap_or_default()
}

fn creation(scale: u32, layout: &Layout) -> Vec<String> {
    let aid = if scale >= BIGINT_SCALE { "bigint" } else { "int" };
    let storage = format!("WITH (fillfactor = {})", layout.fillfactor.unwrap_or(100));
    let place = in_tablespace("", &layout.tablespace);
    // As in pgbench, with partitions only they are unlogged.
    let unlogged = if layout.unlogged { "UNLOGGED " } else { "" };
    let (kind, of_accounts) = match (layout.partitions, layout.partition_by_hash) {
        (0, _) => (unlogged, storage.as_str()),
        (_, true) => ("", "PARTITION BY HASH (aid)"),
        (_, false) => ("", "PARTITION BY RANGE (aid)"),
    };
    let definitions = [
        ("history", format!("(tid int, bid int, aid {aid}, delta int, mtime timestamp, filler char(22))")),
        ("tellers", format!("(tid int NOT NULL, bid int, tbalance int, filler char(84)) {storage}")),
        ("accounts", format!("(aid {aid} NOT NULL, bid int, abalance int, filler char(84)) {of_accounts}")),
        ("branches", format!("(bid int NOT NULL, bbalance int, filler char(88)) {storage}")),
    ];
    let tables = definitions
        .map(|(table, definition)| format!("CREATE {kind}TABLE {} {definition}{place}", layout.name(table)));
    let (accounts, parts) = (layout.name("accounts"), u64::from(layout.partitions));
    let partitions = (1..=parts).map(|part| {
        let edge = |after: u64| match after {
            0 => "MINVALUE".to_owned(),
            _ if after == parts => "MAXVALUE".to_owned(),
            _ => (after * (ACCOUNTS_PER_BRANCH * u64::from(scale)).div_ceil(parts) + 1).to_string(),
        };
        let values = match layout.partition_by_hash {
            true => format!("WITH (MODULUS {parts}, REMAINDER {})", part - 1),
            false => format!("FROM ({}) TO ({})", edge(part - 1), edge(part)),
        };
        format!(
            "CREATE {unlogged}TABLE {accounts}_{part} PARTITION OF {accounts} FOR VALUES {values} {storage}"
        )
    });
    tables.into_iter().chain(partitions).collect()
}

fn fill(session: &mut Connection, by_copy: bool, scale: u32, layout: &Layout) -> Result<()> {
    session.query(&format!("BEGIN; TRUNCATE {}", layout.all_names()))?;
    for filled in &FILLED {
        let name = layout.name(filled.table);
        let target = format!("{name} ({})", filled.columns);
        if by_copy {
            // A partitioned table cannot be frozen, and an earlier command may have made this one.
            let sql = format!(
                "SELECT (relkind = 'r')::text FROM pg_catalog.pg_class WHERE oid = '{name}'::regclass"
            );
            let freeze =
                if !layout.never_freeze && session.query_row(&sql)?.get(0)? { "(FREEZE)" } else { "" };
            copy_rows(session, &format!("COPY {target} FROM STDIN {freeze}"), filled, scale)?;
        } else {
            generate_rows(session, &target, filled, scale)?;
        }
    }
    session.query("COMMIT")?;
    Ok(())
}

fn copy_rows(session: &mut Connection, statement: &str, table: &Filled, scale: u32) -> Result<()> {
    let rows = table.rows_per_branch * u64::from(scale);
    let mut status = Status::start();
    let mut number = itoa::Buffer::new();
    let mut sent = 0;
    session.copy_in(statement, |data| {
        for index in sent..rows.min(sent + ROWS_PER_MESSAGE) {
            data.extend(number.format(index + 1).as_bytes());
            if table.has_branch_column() {
                data.push(b'\t');
                data.extend(number.format(index / table.rows_per_branch + 1).as_bytes());
            }
            data.extend(if table.has_blank_filler() { &b"\t0\t\n"[..] } else { b"\t0\n" });
        }
        sent = rows.min(sent + ROWS_PER_MESSAGE);
        status.show(sent as f64 / rows as f64, &format!("{sent} of {rows} rows"));
        sent < rows
    })?;
    Ok(())
}

fn generate_rows(session: &mut Connection, target: &str, table: &Filled, scale: u32) -> Result<()> {
    let rows_per_branch = table.rows_per_branch;
    let branch = match table.has_branch_column() {
        true => format!("(id - 1) / {rows_per_branch} + 1,"),
        false => String::new(),
    };
    let filler = if table.has_blank_filler() { ", ''" } else { "" };
    let rows = rows_per_branch * u64::from(scale);
    session.query(&format!(
        "INSERT INTO {target} SELECT id, {branch} 0{filler} FROM generate_series(1, {rows}) AS id"
    ))?;
    Ok(())
}
