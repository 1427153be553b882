//! The opening of a report on queries: did any break, do they return the same rows, did plans change, and is it slower.

use super::{doubts, suite, undecided, workload};
use crate::analysis::{Analysis, Code, Doubt, Lot, Results, SortedQuery};
use crate::words::{self, quoted};

const MOST_NAMED: usize = 3;

/// One side's queries.
struct OnOneSide<'a> {
    analysis: &'a Analysis<'a>,
    side: usize,
    queries: Vec<&'a SortedQuery<'a>>,
}

/// "2 are slower (a.sql, b.sql)".
fn counted(names: &[String], said: [&str; 2]) -> Option<String> {
    let more = if names.len() > MOST_NAMED { ", ..." } else { "" };
    let shown = names[..names.len().min(MOST_NAMED)].join(", ");
    (!names.is_empty())
        .then(|| format!("{} {} ({shown}{more})", names.len(), said[usize::from(names.len() > 1)]))
}

impl OnOneSide<'_> {
    fn name(&self, side: usize) -> String {
        quoted(&self.analysis.run.header.experiment.sides[side].name)
    }

    fn titles(&self, is_picked: impl Fn(&SortedQuery) -> bool) -> Vec<String> {
        self.queries.iter().filter(|it| is_picked(it)).map(|it| it.case.title.clone()).collect()
    }

    fn soundness(&self) -> String {
        let in_lot = |lot: Lot, said| counted(&self.titles(|it| it.lot == lot), said);
        let none_broke = (self.queries.len() > 1 && self.analysis.count_of(Lot::Broken, self.side) == 0)
            .then(|| "none is broken".to_owned());
        let doubted = Doubt::ALL.map(|doubt| {
            counted(
                &self.titles(|it| it.lot > Lot::OtherRows && it.doubts.first() == Some(&doubt)),
                doubts::wording(doubt).said,
            )
        });
        let is_sound = |it: &SortedQuery| it.lot > Lot::OtherRows && it.doubts.is_empty();
        let has_the_same_rows = |it: &SortedQuery| {
            it.case.has_results(it.side, |results| matches!(results, Results::Same))
                && !it
                    .case
                    .has_results(it.side, |results| !matches!(results, Results::Same | Results::NotCompared))
        };
        let rest = match self.titles(|it| is_sound(it) && (self.side == 0 || has_the_same_rows(it))).len() {
            0 => None,
            count if self.side == 0 => Some(format!("{count} ran")),
            1 if self.queries.len() == 1 => {
                return format!(
                    "The query returns the same rows on {} as on {}.",
                    self.name(self.side),
                    self.name(0)
                );
            }
            count if count == self.queries.len() => Some("all return the same rows".to_owned()),
            count => Some(format!("{count} {} the same rows", if count == 1 { "returns" } else { "return" })),
        };
        let uncompared = self.titles(|it| is_sound(it) && it.is_uncompared()).len();
        let uncompared = (uncompared > 0).then(|| format!("{uncompared} cannot be compared, since what is written or changes by itself has no fixed result"));
        let troubles = [
            in_lot(Lot::Broken, ["is broken", "are broken"]).or(none_broke),
            in_lot(Lot::OtherRows, ["returns other rows", "return other rows"]),
        ];
        let parts = Vec::from_iter(troubles.into_iter().chain(doubted).chain([rest, uncompared]).flatten());
        format!(
            "Of {} on {}{}, {}.",
            words::count(self.queries.len(), "query"),
            self.name(self.side),
            if self.side > 0 { format!(" against {}", self.name(0)) } else { String::new() },
            if parts.is_empty() { "all ran".to_owned() } else { words::list(&parts, "and") }
        )
    }

    fn plans(&self) -> Option<String> {
        let changed = self.titles(|it| !it.case.plan_changes(it.side).is_empty());
        let seen = self.titles(|it| !it.case.statements(it.side).is_empty()).len();
        if let ([_], [_]) = (&changed[..], &self.queries[..]) {
            return Some("Its plan changed.".to_owned());
        }
        match counted(&changed, ["has another plan", "have another plan"]) {
            Some(changed) => Some(format!("{changed}.")),
            None if seen > 0 && seen >= self.titles(|it| it.lot != Lot::Broken).len() => {
                Some("No plan changed.".to_owned())
            }
            None => (seen > 0).then(|| format!("Of the {seen} whose plans were read, none has another.")),
        }
    }

    /// Without calls to weigh them by.
    fn in_all(&self) -> Option<String> {
        let is_told = self.analysis.workload_totals().iter().any(|it| it.side == self.side)
            || self.analysis.run.header.experiment.suite.is_some();
        let is_timed = |it: &&&SortedQuery| it.case.comparison(it.side).is_some_and(|it| it.ratio.is_some());
        let timed = Vec::from_iter(self.queries.iter().filter(is_timed).map(|it| it.position));
        let mean = self.analysis.mean_of(&timed, self.side).filter(|_| !is_told && timed.len() > 1)?;
        Some(format!(
            "In all, by the geometric mean of {} queries, {}.",
            timed.len(),
            suite::outcome(self.analysis, &mean, self.side)
        ))
    }

    fn one_by_one(&self) -> Option<String> {
        use crate::analysis::Verdict::{Faster, Same, Slower, Undecided};
        let judged = |verdict| {
            let has_it =
                |it: &&&SortedQuery| it.case.comparison(it.side).is_some_and(|it| it.verdict == verdict);
            Vec::from_iter(self.queries.iter().filter(has_it).filter(|it| it.lot != Lot::Broken))
        };
        let with_its_size = |it: &&&SortedQuery| {
            let comparison = it.case.comparison(it.side)?;
            let size = super::figures::change(comparison).filter(|_| comparison.dropped_out.is_some());
            Some(format!("{}: {}", it.case.title, size.unwrap_or(words::speed_difference(comparison.ratio?))))
        };
        let named =
            |verdict, said| counted(&Vec::from_iter(judged(verdict).iter().filter_map(with_its_size)), said);
        let plain = |verdict, said: &str| {
            let count = judged(verdict).len();
            (count > 0).then(|| format!("{count} {} {said}", if count == 1 { "is" } else { "are" }))
        };
        let margin = words::share(self.analysis.run.header.experiment.method.margin);
        let parts = [
            named(Slower, ["is slower", "are slower"]),
            named(Faster, ["is faster", "are faster"]),
            plain(Same, &format!("as fast to within {margin}")),
            plain(Undecided, "undecided"),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        let open = Vec::from_iter(judged(Undecided).iter().map(|it| it.position));
        let ruled_out = undecided::ruled_out(self.analysis, &open, self.side);
        let ruled_out =
            ruled_out.map(|it| format!(" For the undecided, the rounds rule out {it}.")).unwrap_or_default();
        (!parts.is_empty()).then(|| format!("By speed, {}.{ruled_out}", words::list(&parts, "and")))
    }
}

pub fn sentences(analysis: &Analysis) -> Vec<String> {
    let all = analysis.queries();
    let mut sentences = [workload::leads(analysis), suite::leads(analysis)].concat();
    for side in 0..analysis.run.header.sides.len() {
        let own = OnOneSide { analysis, side, queries: all.iter().filter(|it| it.side == side).collect() };
        match (own.queries.len(), side) {
            (0, _) => {}
            (_, 0) => sentences.push(own.soundness()),
            _ => {
                let first = own.soundness() + &own.plans().map(|it| format!(" {it}")).unwrap_or_default();
                sentences.extend([Some(first), own.in_all(), own.one_by_one()].into_iter().flatten());
            }
        }
    }
    sentences.extend(cautions(analysis, &all));
    sentences
}

fn cautions(analysis: &Analysis, all: &[SortedQuery]) -> Vec<String> {
    let experiment = &analysis.run.header.experiment;
    let failures =
        analysis.findings.iter().filter(|finding| finding.code == Code::RestoreFailed && !all.is_empty());
    let failures =
        failures.flat_map(|finding| &finding.sides).map(|side| quoted(&experiment.sides[*side].name));
    let restore = Some(Vec::from_iter(failures)).filter(|sides| !sides.is_empty()).map(|sides| {
        format!("Part of the dump was not restored on {}; see restore-failed.", words::list(&sides, "and"))
    });
    let cures = doubts::cures(all.iter().flat_map(|it| it.doubts.clone())).join(" ");
    let unread = (!experiment.method.plans && all.iter().any(|it| it.side > 0))
        .then(|| "With --no-plans, rows, plans and row security were not looked at.".to_owned());
    let refused = (analysis.run.header.network_refused && !all.is_empty())
        .then(|| "A connection to another server was prevented; see network-refused.".to_owned());
    let cures = Some(cures).filter(|cures| !cures.is_empty());
    [workload::about_the_planned(analysis), cures, unread, restore, refused].into_iter().flatten().collect()
}
