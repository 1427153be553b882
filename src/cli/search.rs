//! `pgversus attribute` and `pgversus bisect`.

use super::command::Exit;
use super::measure::SearchCommand;
use super::question::Question;
use crate::bad_input;
use crate::run::search;
use anyhow::Result;
use clap::ArgMatches;

const ATTRIBUTE_EXAMPLES: &str = "\
Examples:
  pgversus attribute 16 '16 tuned.conf' -b tpcb-like
  pgversus attribute '17 old.conf' '17 new.conf' --setup schema.sql -f query.sql
  pgversus attribute 14 18 --restore app.dump --queries slower/    which planner setting brings the old speed back

--budget limits each step of the search [default: 20s] and the rounds that confirm its answer.";

const BISECT_EXAMPLES: &str = "\
Examples:
  pgversus bisect 12 13 14 15 16 -f query.sql --setup schema.sql
  pgversus bisect --git ../postgres REL_17_BETA1 master -b select-only

--budget limits each step of the search [default: 20s] and the rounds that confirm its answer.";

#[derive(clap::Args)]
#[command(after_help = ATTRIBUTE_EXAMPLES, args_override_self = true)]
pub struct Attribute {
    /// A side, as for `compare`
    base: String,
    /// A side with other settings, or another build
    changed: String,
    #[command(flatten)]
    question: Question,
}

#[derive(clap::Args)]
#[command(after_help = BISECT_EXAMPLES, args_override_self = true)]
pub struct Bisect {
    /// Sides as for `compare`, in their order. With --git, the old and the new branch, tag or commit
    #[arg(required = true, num_args = 1.., value_name = "SIDE")]
    sides: Vec<String>,
    /// Search the commits of this repository, along first parents
    #[arg(long, value_name = "REPO")]
    git: Option<String>,
    /// Arguments for every commit's configure
    #[arg(long, value_name = "ARGUMENTS", requires = "git", allow_hyphen_values = true)]
    configure: Option<String>,
    /// Compiler flags for every commit, after -O2
    #[arg(long, value_name = "FLAGS", requires = "git", allow_hyphen_values = true)]
    cflags: Option<String>,
    #[command(flatten)]
    question: Question,
}

impl Attribute {
    pub(super) fn execute(self, matches: &ArgMatches, json: bool) -> Result<Exit> {
        self.question.execute(
            vec![self.base, self.changed],
            SearchCommand::of("attribute", search::attribute),
            matches,
            json,
        )
    }
}

impl Bisect {
    pub(super) fn execute(self, matches: &ArgMatches, json: bool) -> Result<Exit> {
        let Some(repository) = &self.git else {
            if self.sides.len() < 2 {
                return Err(bad_input!(
                    "bisect needs a row of sides\nhint: try `bisect 14 15 16 17`, or `bisect --git REPO OLD NEW`"
                ));
            }
            return self.question.execute(
                self.sides,
                SearchCommand::of("bisect", search::bisect_sides),
                matches,
                json,
            );
        };
        if self.sides.len() != 2 {
            return Err(bad_input!(
                "--git takes a repository, an old and a new commit\nhint: bisect --git ../postgres REL_17_BETA1 master"
            ));
        }
        let side = |reference: &String| {
            let options = [("--configure", &self.configure), ("--cflags", &self.cflags)];
            let options = options
                .into_iter()
                .filter_map(|(option, value)| Some(format!("{option}={}", value.as_ref()?)));
            let words = Vec::from_iter([format!("git:{repository}#{reference}")].into_iter().chain(options));
            Ok(shlex::try_join(words.iter().map(String::as_str))?)
        };
        let sides = self.sides.iter().map(side).collect::<Result<_>>()?;
        self.question.execute(sides, SearchCommand::of("bisect", search::bisect_commits), matches, json)
    }
}
