//! `pgversus capture`: a log or pg_stat_statements, as a folder for `--queries`.

use super::command::{print, print_json};
use crate::capture::{self, CaptureRequest};
use crate::experiment::MOST_QUERIES;
use crate::experiment::description::Written;
use crate::experiment::values::Time;
use crate::report;
use anyhow::Result;
use encoding_rs::Encoding;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  pgversus capture postgresql.log -o queries/                    stderr, csvlog or jsonlog, packed or not
  pgversus capture statements.csv -o queries/                    an export of pg_stat_statements
  pgversus capture postgres://monitor@db/app --for 10m -o queries/";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct CaptureArguments {
    /// Logs, a folder of them, a CSV export of pg_stat_statements, or the URI of a server that has that view
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// A new folder for the queries
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// With a URI, take only what runs in this time from now
    #[arg(long = "for", value_name = "TIME")]
    time: Option<Written<Time>>,
    /// Take this database's queries [default: the URI's, or else the busiest]
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Take only this user's
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Keep this many: those with the largest share of the calls or of the time
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=MOST_QUERIES as i64))]
    top: u16,
    /// Of the files, such as latin1 or windows-1251 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label(name.as_bytes())
        .ok_or("name it as a web page would, such as latin1, windows-1251 or euc-jp")
}

impl CaptureArguments {
    pub(super) fn execute(self, json: bool) -> Result<()> {
        let CaptureArguments { sources, output, time, database, user, top, encoding } = self;
        let (time, most_queries) = (time.map(|it| it.value.0), top.into());
        let captured = capture::capture(
            &CaptureRequest { sources, time, database, user, encoding, most_queries },
            &output,
        )?;
        if json {
            print_json(&report::capture::json(&captured))
        } else {
            print(&report::capture::text(&captured, &output))
        }
    }
}
