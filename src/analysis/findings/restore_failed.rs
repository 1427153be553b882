//! Part of the dump could not be restored, or its collation is not known.

use super::{Found, group_by, names};
use crate::store::Header;
use crate::words;

const MOST_SHOWN: usize = 5;

pub fn find(header: &Header) -> Found {
    let problems =
        |side: usize| Some(&header.sides[side].restored.as_ref()?.problems).filter(|all| !all.is_empty());
    let describe = |(problems, sides): (&Vec<String>, Vec<usize>)| {
        let shown = Vec::from_iter(problems.iter().take(MOST_SHOWN).map(|problem| words::printable(problem)));
        let message = format!(
            "On {}, part of the dump was not restored, and a query that needs it fails or does other work. {}{}.",
            names(header, &sides),
            shown.join("; "),
            if problems.len() > MOST_SHOWN { "; and more" } else { "" }
        );
        (sides, message)
    };
    group_by(header, problems).into_iter().map(describe).collect()
}

pub fn find_unknown_collation(header: &Header) -> Found {
    let is_unknown =
        |side: usize| header.sides[side].restored.as_ref().filter(|it| it.locale_is_unknown).map(drop);
    let message = "The dump does not name its database's collation, so C was used, which sorts text faster than most and \
                   in another order. Name the real one with --locale, or dump with -Fc or --create.";
    group_by(header, is_unknown).into_iter().map(|((), sides)| (sides, message.to_owned())).collect()
}
