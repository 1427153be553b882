//! Numbers and lists as they appear in messages, so that every message spells them alike.

mod ratios;

pub use ratios::*;

use std::time::Duration;

/// "1 client", "4 clients".
pub fn count(number: usize, noun: &str) -> String {
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None => format!("{number} {noun}s"),
    }
}

/// "a", "a and b", "a, b and c".
pub fn list<T: AsRef<str>>(items: &[T], conjunction: &str) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.join(", "))
        }
        _ => items.concat(),
    }
}

/// At least three significant digits, with thousands separated: "46,812", "13.1", "0.0421".
pub fn figure(value: f64) -> String {
    if value.abs() < 999.5 {
        let magnitude = if value == 0.0 { 2.0 } else { value.abs().log10().floor() };
        let decimals = (2.0 - magnitude).clamp(0.0, 9.0) as usize;
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    let mut position = digits.len();
    while position > 3 + usize::from(value < 0.0) {
        position -= 3;
        digits.insert(position, ',');
    }
    digits
}

/// A count, or a rate whose decimals tell nothing unless it is small.
pub fn whole(value: f64) -> String {
    if value < 999.5 && (value >= 10.0 || value.fract() == 0.0) {
        format!("{value:.0}")
    } else {
        figure(value)
    }
}

/// "p99", "max".
pub fn percentile(percent: f64) -> String {
    if percent < 100.0 { format!("p{percent}") } else { "max".to_owned() }
}

/// A short time, in the unit that suits it.
pub fn micros(value: f64) -> String {
    match value {
        ..999.5 => format!("{} µs", figure(value)),
        ..999_500.0 => format!("{} ms", figure(value / 1e3)),
        _ => format!("{} s", figure(value / 1e6)),
    }
}

/// A change in a short time: "+4.10 ms".
pub fn signed_micros(value: f64) -> String {
    format!("{}{}", if value < 0.0 { '-' } else { '+' }, micros(value.abs()))
}

/// A span of time, as roughly as a person would say it.
pub fn span(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..9.95 => format!("{} s", (seconds * 10.0).round() / 10.0),
        seconds @ ..120.0 => format!("{seconds:.0} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds @ ..360_000.0 => format!("{:.0} h", seconds / 3600.0),
        seconds => format!("{} days", whole((seconds / 86_400.0).round())),
    }
}

/// A share that the user chose, without needless digits: 0.02 is "2 %".
pub fn share(fraction: f64) -> String {
    format!("{} %", (fraction * 1e6).round() / 1e4)
}

/// A user's text, safe to print on one line of a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Text of several lines, with the codes that a terminal would obey spelt out. JSON keeps its meaning.
pub fn without_control_codes(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        match character.is_control() && !"\n\t".contains(character) && !text[at..].starts_with("\r\n") {
            true => shown += &format!("\\u{:04x}", u32::from(character)),
            false => shown.push(character),
        }
    }
    shown
}

/// A name of several words would run into the sentence around it.
pub fn quoted(name: &str) -> String {
    if name.contains(' ') { format!("'{name}'") } else { name.to_owned() }
}

pub fn bytes(number: u64) -> String {
    bytesize::ByteSize(number).display().si().to_string()
}

/// Bytes that may be a fraction, or below zero.
pub fn amount(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{} B", (value * 100.0).round() / 100.0 + 0.0),
        size => format!("{}{}", if value < 0.0 { "-" } else { "" }, bytes(size.round() as u64)),
    }
}

pub fn amount_range(low: f64, high: f64) -> String {
    match [low, high].map(amount) {
        [from, to] if from == to => format!("±{}", amount((high - low) / 2.0)),
        [from, to] => format!("{from} to {to}"),
    }
}

/// The candidate most like `word`, if any is close enough to be what was meant.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(word, candidate), candidate))
        .filter(|(distance, _)| *distance <= (word.len() / 3).max(1))
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_and_group_thousands() {
        let shown = [0.0, 0.04214, 13.14, 999.4, 999.6, 46812.3, 1234567.0].map(figure);
        assert_eq!(shown, ["0", "0.0421", "13.1", "999", "1,000", "46,812", "1,234,567"]);
    }

    #[test]
    fn plurals_follow_the_spelling() {
        let counted = [(1, "query"), (2, "query"), (0, "retry"), (2, "day")].map(|(n, noun)| count(n, noun));
        assert_eq!(counted, ["1 query", "2 queries", "0 retries", "2 days"]);
    }

    #[test]
    fn a_range_whose_ends_look_alike_is_given_by_its_width() {
        assert_eq!(
            [amount_range(2400.0, 2424.0), amount_range(2400.0, 2700.0)],
            ["±12 B", "2.4 kB to 2.7 kB"]
        );
    }

    #[test]
    fn only_a_near_miss_is_suggested() {
        let names = ["work_mem", "shared_buffers"];
        assert_eq!(closest("wrok_mem", names), Some("work_mem"));
        assert_eq!(closest("fsync", names), None);
    }
}
