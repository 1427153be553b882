//! Joins the shares of a merged run as they are read, so that the order of merging cannot matter. No I/O.

use super::run::Merged;
use super::{CaseRecord, Ending, Run};
use crate::host::machine::Machine;
use anyhow::{Context, Result};
use std::collections::BTreeSet;

/// `shares` are all of one experiment. A shard that was run twice counts twice, since both are true measurements.
pub fn shares(id: String, mut shares: Vec<Run>) -> Result<Run> {
    let index = |share: &Run| share.header.experiment.shard.map_or(1, |shard| shard.index);
    shares.sort_by_key(|share| (index(share), share.header.started, share.header.token));
    let mut header = shares.first().context("it has no shares")?.header.clone();
    header.started = shares.iter().map(|share| share.header.started).min().unwrap_or(header.started);
    header.network_refused = shares.iter().any(|share| share.header.network_refused);
    let gates = shares.iter().filter_map(|share| share.header.experiment.method.fail_if_slower);
    header.experiment.method.fail_if_slower = gates.reduce(f64::min);
    let shards = header.experiment.shard.take().map_or(1, |shard| shard.count);
    let finished = BTreeSet::from_iter(shares.iter().filter(|share| share.complete).map(index));
    let missing = Vec::from_iter((1..=shards).filter(|index| !finished.contains(index)));

    let watch = shares.iter_mut().find_map(|share| share.watch.take());
    let (mut machines, mut pieces) = (Vec::<Machine>::new(), Vec::<Vec<(usize, CaseRecord)>>::new());
    for share in shares {
        let (index, own) = (index(&share), share.header.machine);
        let machine = machines
            .iter()
            .position(|known| known.id == own.id && known.is_like(&own))
            .unwrap_or(machines.len());
        machines.extend((machine == machines.len()).then_some(own));
        pieces.resize_with(pieces.len().max(share.cases.len()), Vec::new);
        for (position, mut case) in share.cases.into_iter().enumerate().filter(|(_, case)| case.is_begun()) {
            case.rounds.iter_mut().for_each(|round| round.conditions.machine = machine);
            pieces[position].push((index, case));
        }
    }
    let cases = pieces.into_iter().map(|pieces| case(pieces, &machines)).collect();
    Ok(Run {
        id,
        header,
        complete: missing.is_empty(),
        cases,
        watch,
        merged: Some(Merged { machines, shards, missing }),
    })
}

/// Each piece comes with its shard.
fn case(pieces: Vec<(usize, CaseRecord)>, machines: &[Machine]) -> CaseRecord {
    let is_sound = |piece: &CaseRecord| piece.ending.is_some() && !piece.is_invalid();
    let sound =
        BTreeSet::from_iter(pieces.iter().filter(|(_, piece)| is_sound(piece)).map(|(shard, _)| *shard));
    // Trouble on any machine stands, and an early stop on any makes the interval wider.
    let weight = |ending: &Option<Ending>| match ending {
        Some(Ending::Invalid { .. }) => 4,
        Some(Ending::DroppedOut) => 3,
        Some(Ending::Precise) => 2,
        other => usize::from(other.is_some()),
    };
    let mut whole = CaseRecord::default();
    for (shard, mut piece) in pieces {
        if sound.contains(&shard) {
            piece.reopen_if_invalid();
        }
        if weight(&piece.ending) > weight(&whole.ending) {
            whole.ending = piece.ending;
        }
        piece.dropouts.retain(|dropout| whole.dropout(dropout.side).is_none());
        whole.dropouts.extend(piece.dropouts);
        // Only one that met a difference looked again.
        let looked_again =
            |all: &[super::Examination]| all.iter().any(|examination| examination.again.is_some());
        if whole.examinations.is_empty()
            || (looked_again(&piece.examinations) && !looked_again(&whole.examinations))
        {
            whole.examinations = piece.examinations;
        }
        if whole.rounds.is_empty() {
            (whole.plan, whole.sizes) = (piece.plan, piece.sizes);
        }
        whole.seconds += piece.seconds;
        whole.setbacks.extend(piece.setbacks);
        whole.rounds.extend(piece.rounds);
    }
    let first = whole.rounds.first().map_or(0, |round| round.conditions.machine);
    for round in &mut whole.rounds {
        round.conditions.is_elsewhere = !machines[first].is_like(&machines[round.conditions.machine]);
    }
    whole
}
