//! `\setdigits`, which pgbench lacks: a text of random digits, as sysbench's columns hold.

use super::Random;

pub const MOST_GROUPS: u64 = 1000;
const DIGITS: usize = 11;

/// Groups of eleven, with a dash between two.
pub fn write_digits(groups: u64, random: &mut Random, out: &mut Vec<u8>) {
    // Its leading 1 keeps the zeros after it, and is left out.
    const BASE: u64 = 10u64.pow(DIGITS as u32);
    for group in 0..groups {
        out.extend((group > 0).then_some(b'-'));
        out.extend_from_slice(&itoa::Buffer::new().format(BASE + random.up_to(BASE - 1)).as_bytes()[1..]);
    }
}
