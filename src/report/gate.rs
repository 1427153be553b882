//! The gate's ruling, in words and JSON.

use super::{doubts, figures};
use crate::analysis::{Analysis, Comparison, Decision, JudgedCase, Objection};
use crate::words::{self, quoted};
use serde_json::{Value, json};

const MOST_NAMED: usize = 3;

/// In JSON, and in a sentence.
fn names(objection: Objection) -> (&'static str, &'static str) {
    match objection {
        Objection::OtherRows => ("other-rows", "returns other rows"),
        Objection::TimedOut => ("timed-out", "times out"),
        Objection::Slower => ("slower", "is slower, as fresh rounds confirmed"),
        Objection::Invalid => ("invalid", "is invalid"),
        Objection::Doubt(doubt) => (doubts::wording(doubt).name, doubts::wording(doubt).said[0]),
        Objection::Unconfirmed => ("unconfirmed", "seems slower, which fresh rounds have not confirmed"),
        Objection::Hidden => {
            ("hidden", "had its pace set by the driver or the rate, which hides differences")
        }
        Objection::Imprecise => ("imprecise", "is not known precisely enough"),
    }
}

pub fn sentence(analysis: &Analysis) -> Option<String> {
    let (ruling, run) = (analysis.ruling()?, analysis.run);
    let threshold = words::share(ruling.gate.threshold);
    let describe = |(objection, case, comparison): &(Objection, &JudgedCase, &Comparison)| {
        let range = figures::change(comparison)
            .zip(figures::interval(comparison))
            .filter(|_| !matches!(objection, Objection::OtherRows | Objection::Doubt(_)))
            .map(|(change, interval)| format!(" ({change}; 95 % interval: {interval})"));
        let side = quoted(&run.header.experiment.sides[comparison.side].name);
        // The baseline may be to blame.
        let place = if matches!(objection, Objection::Invalid | Objection::Doubt(_)) {
            String::new()
        } else {
            format!(" on {side}")
        };
        format!("{}{place} {}{}", case.title, names(*objection).1, range.unwrap_or_default())
    };
    let told = Vec::from_iter(
        ruling.objections.iter().filter(|(it, ..)| it.fails() == (ruling.decision == Decision::Fail)),
    );
    let mut reasons = Vec::from_iter(told.iter().copied().take(MOST_NAMED).map(describe));
    reasons.extend((told.len() > MOST_NAMED).then(|| format!("and {} more", told.len() - MOST_NAMED)));
    reasons.extend(
        (!run.complete && ruling.decision == Decision::Undecided).then(|| "the run is incomplete".to_owned()),
    );
    let wants_time = run.merged.is_none()
        && told.iter().any(|(it, ..)| [Objection::Imprecise, Objection::Unconfirmed].contains(it));
    let cure = format!(
        " `pgversus resume {} --fail-if-slower {} --budget 5m` measures on.",
        run.id,
        threshold.replace(' ', "")
    );
    let doubted =
        told.iter().filter_map(|(it, ..)| if let Objection::Doubt(doubt) = it { Some(*doubt) } else { None });
    let cures = String::from_iter(doubts::cures(doubted).iter().map(|cure| format!(" {cure}")));
    Some(match ruling.decision {
        Decision::Pass => format!("The gate passes: no case is more than {threshold} slower."),
        Decision::Fail => format!("The gate at {threshold} fails: {}.", reasons.join("; ")),
        Decision::Undecided => {
            format!(
                "The gate at {threshold} cannot tell: {}.{cures}{}",
                reasons.join("; "),
                if wants_time { &cure } else { "" }
            )
        }
    })
}

pub fn json(analysis: &Analysis) -> Option<(&'static str, Value)> {
    let (ruling, sides) = (analysis.ruling()?, &analysis.run.header.experiment.sides);
    let objections = ruling.objections.iter().map(|(objection, case, comparison)| {
        json!({
            "workload": case.case.workload.name,
            "params": super::json_parts::params(&case.params),
            "side": sides[comparison.side].name,
            "reason": names(*objection).0,
        })
    });
    let decision = match ruling.decision {
        Decision::Pass => "pass",
        Decision::Fail => "fail",
        Decision::Undecided => "undecided",
    };
    Some((
        "gate",
        json!({ "threshold": ruling.gate.threshold, "decision": decision, "objections": Value::from_iter(objections) }),
    ))
}
