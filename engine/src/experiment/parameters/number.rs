//! Numbers as people write them, to numbers as PostgreSQL reads them. Only digits are moved, so none is lost.

use std::borrow::Cow;

pub const ROUNDED: &str = "a spreadsheet has rounded a number here, to the form 1.23E+15";
pub const WRITE_IN_FULL: &str = "format the column as text, and write the number in full";
const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
const GROUPING: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A spreadsheet does that by itself from 12 digits on, even to a code.
pub fn is_rounded(text: &str) -> bool {
    matches!(text.as_bytes(), [.., b'E', b'+', _, _])
        && text.replace(',', ".").parse::<f64>().is_ok_and(|number| number >= 1e11)
}

/// None if it is no number where `point` is the decimal sign.
pub fn read(text: &str, point: char) -> Option<Cow<'_, str>> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if is_special(unsigned) || ((point == '.' || !text.contains('.')) && text.parse::<f64>().is_ok()) {
        return Some(text.into());
    }
    let text = String::from_iter(text.chars().map(|sign| match sign {
        '−' | '–' => '-',
        // Full-width forms are in ASCII's order.
        '！'..='～' => char::from((u32::from(sign) - 0xfee0) as u8),
        _ => sign,
    }));
    let text = bare(&text);
    let negative = (text.strip_prefix('-').or(text.strip_suffix('-')))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = bare(negative.or(text.strip_prefix('+')).unwrap_or(text));
    let (mantissa, power) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(point).map_or((mantissa, None), |(a, b)| (a, Some(b)));
    if !power.is_empty() && !are_digits(whole) {
        return None;
    }
    let mut plain = String::from(if negative.is_some() { "-" } else { "" }) + &ungrouped(whole)?;
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]).chain([power]));
    plain.parse::<f64>().is_ok().then_some(plain.into())
}

/// `12.0` and `1.2E+01` as `12`. `number` is from [`read`]. The error is what is wrong with it, and the cure.
pub fn whole(number: Cow<'_, str>) -> Result<Cow<'_, str>, (&'static str, &'static str)> {
    const FRACTION: (&str, &str) =
        ("the value is no whole number", "for fractions, cast the parameter in the query, as in $1::numeric");
    let unsigned = number.trim_start_matches(['-', '+']);
    if are_digits(unsigned) || (is_special(unsigned) && unsigned.starts_with(|it: char| it.is_ascii_digit()))
    {
        return Ok(number);
    }
    let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let power = power.parse::<i8>().ok().filter(|power| *power < 20).ok_or(FRACTION)?;
    let length = before.len().saturating_add_signed(power.into());
    let digits = format!("{before}{after}");
    if length > digits.len() && after.len() >= 2 && number.contains('E') {
        return Err((ROUNDED, WRITE_IN_FULL));
    }
    let (kept, cut) = digits.split_at(length.min(digits.len()));
    if !are_digits(&digits) || cut.contains(|digit| digit != '0') {
        return Err(FRACTION);
    }
    let sign = if number.starts_with('-') { "-" } else { "" };
    Ok(format!("{sign}{kept}{}", "0".repeat(length.max(1) - kept.len())).into())
}

pub fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// PostgreSQL's own: `NaN`, `0x1F`, `1_000`.
fn is_special(text: &str) -> bool {
    ["nan", "inf", "infinity"].iter().any(|word| text.eq_ignore_ascii_case(word))
        || matches!(text.as_bytes(), [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', _, ..])
        || (text.contains('_') && text.split(['_', '.']).all(are_digits))
}

fn bare(text: &str) -> &str {
    text.trim_matches(|sign: char| sign.is_whitespace() || CURRENCIES.contains(&sign))
}

/// Groups have three digits, or in India two before the last.
fn ungrouped(whole: &str) -> Option<String> {
    let Some(sign) = whole.chars().find(|sign| !sign.is_ascii_digit()) else { return Some(whole.to_owned()) };
    let groups = Vec::from_iter(whole.split(sign));
    let [first, middle @ .., last] = &groups[..] else { return None };
    let is_grouped = (GROUPING.contains(&sign) || ".,".contains(sign))
        && groups.iter().all(|group| are_digits(group))
        && (first.len() <= 3 && !first.starts_with('0') && last.len() == 3)
        && middle.iter().all(|group| group.len() == 3 || (group.len() == 2 && sign == ','));
    is_grouped.then(|| groups.concat())
}
