//! The hashes and `permute`: functions of their arguments alone, which draw on no client's stream.

use super::Random;
use super::error::EvalError;

pub(super) fn fnv1a(value: i64, seed: i64) -> i64 {
    let start = 0xCBF2_9CE4_8422_2325 ^ seed as u64;
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3);
    value.to_le_bytes().into_iter().fold(start, mix) as i64
}

pub(super) fn murmur2(value: i64, seed: i64) -> i64 {
    let multiply = |x: u64| x.wrapping_mul(0xC6A4_A793_5BD1_E995);
    let fold = |x: u64| x ^ (x >> 47);
    let key = multiply(fold(multiply(value as u64)));
    let hash = multiply(seed as u64 ^ 0x3525_3C9A_DE8F_4CA8 ^ key);
    fold(multiply(fold(hash))) as i64
}

/// Where `index` lands in the shuffle of `0..size` that `seed` selects.
pub(super) fn permute(index: i64, size: i64, seed: i64) -> Result<i64, EvalError> {
    let size = match size {
        ..=0 => {
            return Err(EvalError::new(format_args!(
                "the size given to permute must be above 0, not {size}"
            )));
        }
        1 => return Ok(0),
        _ => size as u64,
    };
    let mut random = Random::seeded(seed as u64);
    let (bits, last) = (size.ilog2(), size - 1);
    let mut position = index as u64 % size;
    for _ in 0..6 {
        // The lowest and the highest 2^bits positions overlap, and between them cover all.
        position = scramble(position, bits, &mut random);
        position = last - scramble(last - position, bits, &mut random);
        position = (position + random.up_to(last)) % size;
    }
    Ok(position as i64)
}

/// Shuffles the positions below 2^`bits` and leaves the rest.
fn scramble(position: u64, bits: u32, random: &mut Random) -> u64 {
    let mask = (1 << bits) - 1;
    // Drawn even if unused, so that every position meets the same sequence.
    let multiplier = (random.next_u64() & mask) | 1;
    let flips = random.next_u64() & mask;
    if position > mask {
        return position;
    }
    let mixed = (position.wrapping_mul(multiplier) ^ flips) & mask;
    ((mixed << 1) & mask) | (mixed >> (bits - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hashes_match_pgbench() {
        assert_eq!(murmur2(10, 5432), -5_817_877_081_768_721_676);
        assert_eq!(fnv1a(10, 5432), -7_793_829_335_365_542_153);
    }

    #[test]
    fn permute_matches_pgbench() {
        let size = 9_223_372_036_854_775_797;
        assert_eq!(permute(0, 2, 5431), Ok(0));
        assert_eq!(permute(0, 2, 5433), Ok(1));
        assert_eq!(permute(size - 1, size, 5432), Ok(520_382_784_483_822_430));
        assert_eq!(permute(size - 2, size, 5432), Ok(1_143_715_004_660_802_862));
    }

    #[test]
    fn permute_reaches_every_position_once() {
        for size in 1..70 {
            let mut reached: Vec<_> = (0..size).map(|i| permute(i, size, 9).unwrap()).collect();
            reached.sort_unstable();
            assert_eq!(reached, Vec::from_iter(0..size));
        }
    }
}
