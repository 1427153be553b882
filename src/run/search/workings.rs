//! How each case is carried out under some settings. Unlike its speed, that is the same on a busy machine. No I/O.

use crate::experiment::Workload;
use crate::store::{CaseRecord, Execution, Shape};
use std::collections::BTreeMap;

/// By the workload's name.
pub type Workings = BTreeMap<String, Working>;

#[derive(Clone, Debug)]
pub struct Working {
    plans: Vec<Shape>,
    spills: bool,
    /// None if a statement timed out, as is the time.
    pub buffers: Option<u64>,
    pub ms: Option<f64>,
}

pub fn of(cases: &[(&Workload, &CaseRecord)]) -> Workings {
    let of_case = |(workload, record): &(&Workload, &CaseRecord)| {
        let statements = &record.examinations.first().filter(|it| !it.statements.is_empty())?.statements;
        let executions = statements.iter().map(|it| it.execution.as_ref());
        let working = Working {
            plans: statements.iter().map(|it| it.plan.clone()).collect(),
            spills: executions.clone().flatten().any(Execution::spills),
            buffers: executions.clone().map(|it| it?.buffers()).sum(),
            ms: executions.map(|it| it?.ms()).sum(),
        };
        Some((workload.name.clone(), working))
    };
    cases.iter().filter_map(of_case).collect()
}

impl Working {
    pub fn has_the_plans_of(&self, other: &Working) -> bool {
        self.plans == other.plans
    }

    /// Parallel workers make the count of buffers vary a little.
    pub fn is_like(&self, other: &Working) -> bool {
        let is_close = |(a, b): (u64, u64)| a.max(b) <= a.min(b) * 3 / 2 + 50;
        let has_run_alike = |buffers| is_close(buffers) && self.spills == other.spills;
        self.has_the_plans_of(other) && self.buffers.zip(other.buffers).is_none_or(has_run_alike)
    }
}

/// Some of `row` that are enough on top of `given`, and none of which can be spared. All of `row` must be enough.
pub fn fewest<E>(
    given: &[usize],
    row: &[usize],
    is_enough: &mut impl FnMut(&[usize]) -> Result<bool, E>,
) -> Result<Vec<usize>, E> {
    if is_enough(given)? {
        return Ok(Vec::new());
    }
    if row.len() <= 1 {
        return Ok(row.to_vec());
    }
    let (first, second) = row.split_at(row.len() / 2);
    let of_second = fewest(&[given, first].concat(), second, is_enough)?;
    Ok([fewest(&[given, &of_second].concat(), first, is_enough)?, of_second].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn two_among_32_are_found_by_halving() {
        let mut asked = BTreeSet::new();
        let mut is_enough = |some: &[usize]| {
            asked.insert(BTreeSet::from_iter(some.to_vec()));
            Ok::<_, ()>(some.contains(&5) && some.contains(&30))
        };
        assert_eq!(fewest(&[], &Vec::from_iter(0..32), &mut is_enough), Ok(vec![5, 30]));
        assert!(asked.len() <= 20, "{}", asked.len());
    }
}
