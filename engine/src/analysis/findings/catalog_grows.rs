//! System catalogs swelled while they were watched, or a live database's are bloated.

use super::sides::{Found, all_sides, names};
use crate::analysis::case::JudgedCase;
use crate::analysis::{Aspect, Swelling, Waste};
use crate::store::{Header, Watch};
use crate::words;

const MOST_NAMED: usize = 4;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let on_side = |side| {
        Some((
            vec![side],
            describe(&names(header, &[side]), case.worst_soak(side, Aspect::Catalogs)?.catalogs())?,
        ))
    };
    all_sides(header).filter_map(on_side).collect()
}

pub fn find_live(header: &Header, watch: &Watch) -> Found {
    Vec::from_iter(
        describe(&names(header, &[0]), Swelling::of_each(&watch.series)).map(|message| (vec![0], message)),
    )
}

fn describe(side: &str, mut catalogs: Vec<Swelling>) -> Option<String> {
    catalogs.retain(Swelling::matters);
    let worst = catalogs.first()?;
    let each = catalogs.iter().take(MOST_NAMED).map(|it| {
        format!("{} from {} to {}", it.name, words::bytes(it.first.all_bytes()), words::bytes(it.peak_bytes))
    });
    let others = (catalogs.len() > MOST_NAMED).then(|| format!("{} more", catalogs.len() - MOST_NAMED));
    let course = match (worst.still_grows(), worst.vacuums()) {
        (true, 0) => "was still growing at the end, and no vacuum had come by".to_owned(),
        (true, vacuums) => {
            format!("was still growing at the end, in spite of {}", words::count(vacuums as usize, "vacuum"))
        }
        (false, vacuums) => {
            format!("had stopped growing, after {}", words::count(vacuums as usize, "vacuum"))
        }
    };
    Some(format!(
        "On {side}, catalogs grew, with their indexes and TOAST: {}. {} {course}; it had {} dead rows. \
         Every table that is made and dropped leaves such rows, a temporary one too, and a vacuum that shrinks a catalog locks \
         out whoever needs it. Keep temporary tables and empty them, and have autovacuum come by more often.",
        words::list(&Vec::from_iter(each.chain(others)), "and"),
        worst.name,
        words::whole(worst.last.dead_rows as f64)
    ))
}

pub fn find_bloated(_: &Header, watch: &Watch) -> Found {
    /// A younger one has held little back.
    const OLD_SECONDS: f64 = 300.0;
    let survey = &watch.latest;
    let of_kind = |waste: Waste| {
        let mut catalogs =
            Vec::from_iter(survey.catalogs.iter().filter(|(_, bloat)| Waste::of(bloat) == Some(waste)));
        catalogs.sort_by_key(|(_, bloat)| std::cmp::Reverse(bloat.relation.bytes));
        let worst = catalogs.first()?.0;
        let each =
            catalogs.iter().map(|(name, bloat)| format!("{name} ({})", words::bytes(bloat.relation.bytes)));
        let (each, basis) = (
            words::list(&Vec::from_iter(each), "and"),
            if catalogs[0].1.is_exact { "" } else { "By estimates, " },
        );
        let obstacles = [
            (!survey.autovacuum).then(|| " autovacuum is off, so nothing else will.".to_owned()),
            survey.oldest_transaction.filter(|seconds| *seconds >= OLD_SECONDS).map(|seconds| {
                let age = words::span(std::time::Duration::from_secs_f64(seconds));
                format!(
                    " A transaction has been open for {age}, and no row that died since can go until it ends."
                )
            }),
        ];
        let message = match waste {
            Waste::DeadRows => format!(
                "{basis}{} of the room is taken by dead rows in {each}. Run VACUUM (TRUNCATE OFF) {worst} to make it reusable; \
                 a plain VACUUM, and any before 12, may lock the catalog while it shrinks the file.{}",
                if basis.is_empty() { "Most" } else { "most" },
                String::from_iter(obstacles.into_iter().flatten())
            ),
            Waste::FreeSpace => format!(
                "{basis}{} of the room is empty in {each}. New rows will use it. VACUUM FULL {worst} gives it back, \
                 but holds up nearly every query while it runs, so keep that for a quiet time.",
                if basis.is_empty() { "Most" } else { "most" },
            ),
        };
        Some((vec![0], message))
    };
    [Waste::DeadRows, Waste::FreeSpace].into_iter().filter_map(of_kind).collect()
}
