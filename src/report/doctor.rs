//! What `doctor` found.

use super::table::{Column, Table};
use super::terminal;
use crate::analysis::diagnosis::{Check, Noise};
use console::style;

pub fn checks(checks: &[Check]) -> String {
    let column = |title: &str, cell: fn(&Check) -> &str| {
        Column::new(title, checks.iter().map(|check| cell(check).to_owned())).left()
    };
    let mut text = terminal::table(&Table::of([
        column("check", |check| check.name),
        column("state", |check| if check.fine { "fine" } else { "amiss" }),
        column("found", |check| &check.found),
    ]));
    for (name, cure) in checks.iter().filter_map(|check| Some((check.name, check.cure.as_ref()?))) {
        text += &format!("\n{}\n{}\n", style(name).yellow(), terminal::wrap(cure, "  "));
    }
    text
}

pub fn noise(noise: &Noise) -> String {
    let doubt = match noise.found_no_difference {
        true => "",
        false => {
            " The two were found to differ, which happens by chance one time in twenty. \
             If it happens again, distrust differences of that size here."
        }
    };
    let sentence = format!(
        "Over {} rounds of select-only, one server's speed wandered by {:.1} %. Two identical ones taking turns differed \
         by {:.1} % a round, so a minute should give an interval of about ±{:.1} %.{doubt}",
        noise.rounds,
        noise.wander * 100.0,
        noise.between_starts * 100.0,
        noise.in_a_minute * 100.0
    );
    format!("\n{}\n{}\n", style("noise").bold(), terminal::wrap(&sentence, "  "))
}
