//! Dates as people write them, to forms that PostgreSQL reads the same under any DateStyle.

use super::number::are_digits;
use jiff::civil::Date;
use std::borrow::Cow;

pub const WRITE_AS_ISO: &str =
    "write dates as 2026-02-03; in a spreadsheet, give the column the format YYYY-MM-DD";
const MONTHS: &str = "january february march april may june july august september october november december";
const SPECIAL: [&str; 6] = ["now", "today", "tomorrow", "yesterday", "epoch", "infinity"];

/// None if it is no date in that order. A time of day stays as it is.
pub fn read(text: &str, is_day_first: bool) -> Option<Cow<'_, str>> {
    let Some(([first, second, third], rest)) = three_numbers(text) else {
        return is_plain_to_the_server(text).then_some(text.into());
    };
    let [year, month, day] = match (first.len(), third.len()) {
        (5.., _) => return Some(text.into()),
        (4, _) => [first, second, third],
        (_, 4) if is_day_first => [third, second, first],
        (_, 4) => [third, first, second],
        _ => return None,
    };
    let date = Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()?;
    if first.len() == 4 && text[4..].starts_with('-') {
        return Some(text.into());
    }
    Some(format!("{date}{}", rest.trim_start_matches(['.', ','])).into())
}

/// For what [`read`] takes in neither order.
pub fn problem(text: &str) -> &'static str {
    let is_short = |number: &str| number.len() <= 2;
    let numbers = Vec::from_iter(text.split(|sign: char| !sign.is_ascii_digit()).filter(|it| !it.is_empty()));
    match numbers[..] {
        [days, ..] if days.len() == 5 => {
            "the date is a spreadsheet's count of days, which may start in 1900 or 1904"
        }
        [_, _, ..] if numbers.iter().copied().all(is_short) => "the date has no year of four digits",
        _ => "the value is no date",
    }
}

/// Whether DateStyle would decide what some part of it means.
pub fn is_within(text: &str) -> bool {
    let is_one = |part: &str| three_numbers(part.trim()).is_some_and(|([first, ..], _)| first.len() <= 2);
    text.split(['{', '[', '(', ',', '"']).any(is_one)
}

/// With what follows them.
fn three_numbers(text: &str) -> Option<([&str; 3], &str)> {
    fn number(text: &str) -> Option<(&str, &str)> {
        let length = text.bytes().take_while(u8::is_ascii_digit).count();
        (length > 0).then(|| text.split_at(length))
    }
    let (first, rest) = number(text)?;
    let sign = rest.chars().next().filter(|sign| "./- ".contains(*sign))?;
    let (second, rest) = number(rest[1..].trim_start())?;
    let (third, rest) = number(rest.strip_prefix(sign)?.trim_start())?;
    Some(([first, second, third], rest))
}

/// `today`, `20260203`, `2026.034`, or a month in English with a full year.
fn is_plain_to_the_server(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let words = || lower.split(|sign: char| !sign.is_alphabetic());
    let is_a_month = |word: &str| word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(word));
    let lengths = Vec::from_iter(lower.split(|sign: char| !sign.is_ascii_digit()).map(str::len));
    words().any(|word| SPECIAL.contains(&word))
        || matches!(lengths[..], [8, ..] | [4, 3, ..])
        || lower.strip_prefix('j').is_some_and(are_digits)
        || (words().any(is_a_month) && lengths.contains(&4))
}
