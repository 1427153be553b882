//! pgbench's four tables, with its columns, rows and steps.

use crate::experiment::Tables;
use crate::progress::Status;
use crate::wire::Connection;
use anyhow::{Context, Result};

const NAMES: &str = "pgbench_accounts, pgbench_branches, pgbench_history, pgbench_tellers";
const ACCOUNTS_PER_BRANCH: u64 = 100_000;
/// From this scale, account numbers no longer fit 32 bits.
const BIGINT_SCALE: u32 = 20_000;
const ROWS_PER_MESSAGE: u64 = 10_000;

/// A table that is filled with ids from 1, each with its branch and a balance of zero.
struct Filled {
    target: &'static str,
    rows_per_branch: u64,
}

const FILLED: [Filled; 3] = [
    Filled { target: "pgbench_branches (bid, bbalance)", rows_per_branch: 1 },
    Filled { target: "pgbench_tellers (tid, bid, tbalance)", rows_per_branch: 10 },
    Filled { target: "pgbench_accounts (aid, bid, abalance, filler)", rows_per_branch: ACCOUNTS_PER_BRANCH },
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

pub fn load(session: &mut Connection, tables: &Tables) -> Result<()> {
    for step in tables.steps.letters() {
        run_step(session, step, tables.scale)
            .with_context(|| format!("cannot make pgbench's tables (step {step})"))?;
    }
    Ok(())
}

fn run_step(session: &mut Connection, step: char, scale: u32) -> Result<()> {
    match step {
        'd' => session.query(&format!("DROP TABLE IF EXISTS {NAMES}"))?,
        't' => {
            let aid = if scale >= BIGINT_SCALE { "bigint" } else { "int" };
            session.query(&format!(
                "CREATE TABLE pgbench_history (tid int, bid int, aid {aid}, delta int, mtime timestamp, filler char(22));
                 CREATE TABLE pgbench_tellers (tid int NOT NULL, bid int, tbalance int, filler char(84)) WITH (fillfactor = 100);
                 CREATE TABLE pgbench_accounts (aid {aid} NOT NULL, bid int, abalance int, filler char(84)) WITH (fillfactor = 100);
                 CREATE TABLE pgbench_branches (bid int NOT NULL, bbalance int, filler char(88)) WITH (fillfactor = 100)"
            ))?
        }
        'g' | 'G' => {
            session.query(&format!("BEGIN; TRUNCATE {NAMES}"))?;
            let fill = if step == 'g' { copy_rows } else { generate_rows };
            FILLED.iter().try_for_each(|table| fill(session, table, scale))?;
            session.query("COMMIT")?
        }
        'v' => {
            for table in NAMES.split(", ") {
                session.query(&format!("VACUUM ANALYZE {table}"))?;
            }
            Vec::new()
        }
        'p' => session.query(
            "ALTER TABLE pgbench_branches ADD PRIMARY KEY (bid);
             ALTER TABLE pgbench_tellers ADD PRIMARY KEY (tid);
             ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid)",
        )?,
        _ => session.query(
            "ALTER TABLE pgbench_tellers ADD FOREIGN KEY (bid) REFERENCES pgbench_branches;
             ALTER TABLE pgbench_accounts ADD FOREIGN KEY (bid) REFERENCES pgbench_branches;
             ALTER TABLE pgbench_history ADD FOREIGN KEY (bid) REFERENCES pgbench_branches;
             ALTER TABLE pgbench_history ADD FOREIGN KEY (tid) REFERENCES pgbench_tellers;
             ALTER TABLE pgbench_history ADD FOREIGN KEY (aid) REFERENCES pgbench_accounts",
        )?,
    };
    Ok(())
}

fn copy_rows(session: &mut Connection, table: &Filled, scale: u32) -> Result<()> {
    let rows = table.rows_per_branch * u64::from(scale);
    let mut status = Status::start();
    let mut number = itoa::Buffer::new();
    let mut sent = 0;
    session.copy_in(&format!("COPY {} FROM STDIN (FREEZE)", table.target), |data| {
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

fn generate_rows(session: &mut Connection, table: &Filled, scale: u32) -> Result<()> {
    let Filled { target, rows_per_branch } = table;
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
