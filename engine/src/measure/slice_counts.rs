//! How many operations each side's slices have, where they go by count. No I/O.
//!
//! A slice's first operation costs more, so of two equal sides, the one with longer slices wins every round. The pilot
//! sees each side alone, and other load can make one look many times slower. So a side gets a larger count only if its
//! speed bears that out while the sides take turns.

/// Less than the pilot asks for, since counts that change from round to round widen the interval.
const TIMES_FASTER: f64 = 1.5;
/// For the same reason, a planned count stands unless it is this many times too large.
const TIMES_TOO_LARGE: f64 = 1.5;

/// Both have an entry for each side that is running. A speed is None until the side has had a turn.
pub fn next(planned: &[u64], speeds: &[Option<f64>]) -> Vec<u64> {
    let fewest = planned.iter().min().copied().unwrap_or(1);
    let mut counts = vec![fewest; planned.len()];
    let speeds = Option::<Vec<_>>::from_iter(speeds.iter().map(|speed| speed.filter(|it| *it > 0.0)));
    let speeds = speeds.unwrap_or_default();
    let mut slowest_first = Vec::from_iter(0..speeds.len());
    slowest_first.sort_by(|a, b| speeds[*a].total_cmp(&speeds[*b]));
    for &[slower, side] in slowest_first.array_windows() {
        let fitting = fewest as f64 * speeds[side] / speeds[slowest_first[0]];
        counts[side] = counts[slower].max(match planned[side] {
            _ if speeds[side] < TIMES_FASTER * speeds[slower] => 0,
            count if count as f64 > TIMES_TOO_LARGE * fitting => fitting.round() as u64,
            count => count,
        });
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pilots_luck_gives_no_side_longer_slices() {
        assert_eq!(next(&[16, 1], &[None, None]), [1, 1]);
        assert_eq!(next(&[16, 1], &[Some(1300.0), Some(1000.0)]), [1, 1]);
        assert_eq!(next(&[16, 1], &[Some(1000.0), Some(3000.0)]), [1, 1]);
        assert_eq!(next(&[16, 1], &[Some(1000.0), Some(0.0)]), [1, 1]);
        assert_eq!(next(&[16, 1], &[Some(3100.0), Some(1000.0)]), [3, 1]);
    }

    #[test]
    fn counts_that_the_speeds_bear_out_are_the_same_in_every_round() {
        for speed in [160.0, 220.0, 900.0] {
            assert_eq!(next(&[5, 11], &[Some(100.0), Some(speed)]), [5, 11]);
            // Queries must run the same draws.
            assert_eq!(next(&[4, 4], &[Some(100.0), Some(speed)]), [4, 4]);
        }
    }

    #[test]
    fn like_sides_share_a_count_beside_a_slow_one() {
        assert_eq!(next(&[13, 1, 10], &[Some(1150.0), Some(100.0), Some(1100.0)]), [10, 1, 10]);
        assert_eq!(next(&[2, 1, 1], &[Some(205.0), Some(100.0), Some(195.0)]), [1, 1, 1]);
    }
}
