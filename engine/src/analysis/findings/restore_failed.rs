//! Part of the dump could not be restored, or its roles or its collation are not known.

use super::sides::{Found, group_by, names};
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
    let assumptions =
        |side: usize| Some(&header.sides[side].restored.as_ref()?.assumptions).filter(|all| !all.is_empty());
    let admit = |(assumptions, sides): (&Vec<String>, Vec<usize>)| {
        let all = words::printable(&assumptions.join(". "));
        (
            sides,
            format!(
                "{all}. Queries may therefore see other rows than in production. Pass what `pg_dumpall -g` writes to --globals."
            ),
        )
    };
    let failures = group_by(header, problems).into_iter().map(describe);
    failures.chain(group_by(header, assumptions).into_iter().map(admit)).collect()
}

pub fn find_unknown_collation(header: &Header) -> Found {
    let is_unknown =
        |side: usize| header.sides[side].restored.as_ref().filter(|it| it.locale_is_unknown).map(drop);
    let message = "The dump does not name its database's collation, so C was used, which sorts text faster than most and \
                   in another order. Name the real one with --locale, or dump with -Fc or --create, which also \
                   bring the database's own settings.";
    group_by(header, is_unknown).into_iter().map(|((), sides)| (sides, message.to_owned())).collect()
}
