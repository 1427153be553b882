//! Ratios as people read them. A small one is a percentage. A large one is a factor, since most would take "81 %
//! slower" for 1.8 times as long, where it is 5.4.

const SMALLEST_FACTOR: f64 = 1.5;

pub fn is_a_factor(ratio: f64) -> bool {
    ratio.max(ratio.recip()) > SMALLEST_FACTOR
}

/// A ratio as a signed change, without its unit: 0.976 is "-2.4".
pub fn change(ratio: f64) -> String {
    let percent = (ratio - 1.0) * 100.0;
    let decimals = if percent.abs() < 1.0 { 2 } else { usize::from(percent.abs() < 100.0) };
    format!("{percent:+.decimals$}")
}

/// Without its sign: "2.4 %".
pub fn change_size(ratio: f64) -> String {
    format!("{} %", &change(ratio)[1..])
}

/// "1.74", "5.4", "158".
fn factor(value: f64) -> String {
    match value {
        2.0..9.95 => format!("{value:.1}"),
        9.95.. => super::whole(value.round()),
        0.1.. => format!("{value:.2}"),
        _ => super::figure(value),
    }
}

fn factors(low: f64, high: f64) -> String {
    let show = if factor(low) == factor(high) { super::figure } else { factor };
    format!("{} to {} times", show(low), show(high))
}

fn percentages(low: f64, high: f64) -> String {
    format!("{} to {} %", change(low), change(high))
}

/// Of an amount such as CPU time: "-3.2 to -1.5 %", "5.1 to 5.7 times".
pub fn change_range(low: f64, high: f64) -> String {
    if is_a_factor((low * high).sqrt()) { factors(low, high) } else { percentages(low, high) }
}

/// "2.4 % slower", "5.4 times as long", "158 times as fast".
pub fn speed_difference(ratio: f64) -> String {
    match (is_a_factor(ratio), ratio < 1.0) {
        (true, true) => format!("{} times as long", factor(ratio.recip())),
        (true, false) => format!("{} times as fast", factor(ratio)),
        (false, true) => format!("{} slower", change_size(ratio)),
        (false, false) => format!("{} faster", change_size(ratio)),
    }
}

/// For a table: "-2.4 %", "5.4 times as long".
pub fn speed_change(ratio: f64) -> String {
    if is_a_factor(ratio) { speed_difference(ratio) } else { format!("{} %", change(ratio)) }
}

/// Where the true ratio is known only to lie above this one, or below it.
pub fn speed_bound(ratio: f64, is_a_floor: bool) -> String {
    let is_over = is_a_floor != (is_a_factor(ratio) && ratio < 1.0);
    format!("{} {}", if is_over { "over" } else { "below" }, speed_change(ratio))
}

/// The interval that goes with [`speed_change`], in the same terms.
pub fn speed_range(ratio: f64, low: f64, high: f64) -> String {
    match is_a_factor(ratio) {
        true if ratio < 1.0 => factors(high.recip(), low.recip()),
        true => factors(low, high),
        false if low < 0.5 || high > 2.0 => format!("{} as fast", factors(low, high)),
        false => percentages(low, high),
    }
}

/// "is 2.4 % slower", "takes 5.4 times as long".
pub fn speed_predicate(ratio: f64) -> String {
    format!("{} {}", if is_a_factor(ratio) && ratio < 1.0 { "takes" } else { "is" }, speed_difference(ratio))
}

/// What joins [`speed_difference`] to the thing that it is measured against.
pub fn than(ratio: f64) -> &'static str {
    if is_a_factor(ratio) { "as" } else { "than" }
}

/// "is 2.4 % slower than 17", "takes 5.4 times as long as 17".
pub fn speed_against(ratio: f64, other: &str) -> String {
    format!("{} {} {other}", speed_predicate(ratio), than(ratio))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_changes_get_more_decimals() {
        assert_eq!([0.976, 1.0042, 3.5].map(change), ["-2.4", "+0.42", "+250"]);
    }

    #[test]
    fn a_large_ratio_is_a_factor_and_its_interval_runs_the_same_way() {
        let told = [25.9 / 140.0, 157.76, 1.74, 0.7, 1.5].map(|ratio| speed_against(ratio, "a"));
        let expected = [
            "takes 5.4 times as long as a",
            "is 158 times as fast as a",
            "is 1.74 times as fast as a",
            "is 30.0 % slower than a",
            "is 50.0 % faster than a",
        ];
        assert_eq!(told, expected);
        assert_eq!(speed_range(0.2, 0.1, 0.25), "4.0 to 10 times");
        assert_eq!(speed_range(5.4, 5.38, 5.42), "5.38 to 5.42 times");
        assert_eq!(speed_range(0.7, 0.6, 0.8), "-40.0 to -20.0 %");
        assert_eq!(speed_range(0.9, 0.16, 5.28), "0.16 to 5.3 times as fast");
        assert_eq!(
            [speed_bound(0.2, false), speed_bound(0.8, false), speed_bound(4.0, true)],
            ["over 5.0 times as long", "below -20.0 %", "over 4.0 times as fast"]
        );
    }
}
