//! Keeps `-h` to a screen or two. `--help` has every flag.

use clap::Command;

const MEASURING_COMMANDS: [&str; 6] = ["compare", "soak", "attribute", "bisect", "tune", "run"];
/// Of the flags that those share.
const COMMON_FLAGS: [&str; 17] = [
    "sides",
    "builtin",
    "file",
    "queries",
    "clients",
    "job",
    "restore",
    "setup",
    "scale",
    "conf",
    "set",
    "budget",
    "time",
    "margin",
    "fail_if_slower",
    "html",
    "dry_run",
];

pub fn shortened(program: Command) -> Command {
    let shared = program.find_subcommand("compare").into_iter().flat_map(Command::get_arguments);
    let rare = Vec::from_iter(
        shared.map(|flag| flag.get_id().clone()).filter(|id| !COMMON_FLAGS.contains(&id.as_str())),
    );
    program.mut_subcommands(|command| match MEASURING_COMMANDS.contains(&command.get_name()) {
        true => command.mut_args(|flag| {
            let is_rare = rare.contains(flag.get_id());
            flag.hide_short_help(is_rare)
        }),
        false => command,
    })
}
