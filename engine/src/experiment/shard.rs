//! One share of an experiment.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const MOST: usize = 1000;

    /// Of `units` pieces of work, which are dealt out in turn. With more shards than pieces, the pieces go round again.
    pub fn takes(self, unit: usize, units: usize) -> bool {
        let fewer = self.count.min(units);
        unit % fewer == (self.index - 1) % fewer
    }

    /// Its place among the shards that take the same piece, and their number.
    pub fn among_sharers(self, units: usize) -> (usize, usize) {
        let (place, unit) = ((self.index - 1) / units, (self.index - 1) % units);
        (place, (self.count - unit).div_ceil(units))
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(index, count): (&str, &str)| {
            Some(Shard { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let shard = text
            .split_once('/')
            .and_then(parse)
            .filter(|it| (1..=it.count).contains(&it.index) && it.count <= Self::MOST);
        shard.ok_or_else(|| format!("give I/N, such as 2/8, with I from 1 to N and N up to {}", Self::MOST))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_is_taken_by_as_many_as_think_that_they_share_it() {
        for (count, units) in (1..12).flat_map(|count| (1..12).map(move |units| (count, units))) {
            let shards = || (1..=count).map(|index| Shard { index, count });
            assert!(shards().all(|shard| (0..units).any(|unit| shard.takes(unit, units))));
            for unit in 0..units {
                let takers = Vec::from_iter(
                    shards().filter(|it| it.takes(unit, units)).map(|it| it.among_sharers(units)),
                );
                assert!(!takers.is_empty());
                assert_eq!(takers, Vec::from_iter((0..takers.len()).map(|place| (place, takers.len()))));
            }
        }
    }
}
