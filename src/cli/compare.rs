//! `pgversus compare`.

use super::command::Exit;
use super::question::Question;
use anyhow::Result;
use clap::ArgMatches;

const EXAMPLES: &str = "\
Examples:
  pgversus compare 17 18
  pgversus compare 17 '17 work_mem=64MB' --setup schema.sql -f query.sql
  pgversus compare 14 18 --restore app.dump --queries queries/
  pgversus compare 16 '16 tuned.conf' -b tpcb-like -c 1,8,64 -s 100 --html report.html
  pgversus compare 13 14 -s 100 --job analyze.sql --cold --sweep maintenance_io_concurrency=0,10,100
  pgversus compare 12 14 16 18 -b insert-benchmark
  pgversus compare git:../postgres --merge-base --layouts 16 --text
  pgversus compare postgres://old/app postgres://new/app --in-place -f query.sql -R 200
  pgversus compare 18 18                 the same side twice shows this machine's noise

With no script, select-only runs. Several scripts are separate cases, unless weights mix them.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct CompareArguments {
    /// A version (17, 16.2), an installation's path, src:VERSION, git:REPO#REF, a work tree or a postgres:// URI, then in the same
    /// argument any settings (name=value), *.conf files and side options (--name, --initdb, --protocol, --setup,
    /// --queries, --file, --background, --data-dir, --tablespace, --configure, --cflags, --patch, --extension, --sampling). The first side is the baseline
    #[arg(required = true, value_name = "SIDE")]
    sides: Vec<String>,
    #[command(flatten)]
    question: Question,
}

impl CompareArguments {
    pub(super) fn execute(self, matches: &ArgMatches, json: bool) -> Result<Exit> {
        self.question.execute(self.sides, None, matches, json)
    }
}
