//! Finds what separates a file's cells, and leaves out what programs write around a table.

use super::lines::{CsvCell, Lines, NO_SEPARATOR};
use super::mistake::Mistake;

const SEPARATORS: [(u8, &str); 4] = [(b',', "commas"), (b';', "semicolons"), (b'\t', "tabs"), (b'|', "bars")];
const LINES_TRIED: usize = 1000;
const CODE_FENCE: &str = "```";

/// `wanted` is the number of parameters.
pub fn lines(text: &str, wanted: usize) -> Result<Lines<'_>, Mistake> {
    let (mut lines, mut declared) = (Lines::of(without_footer(text)), None);
    while !lines.rest.is_empty() {
        let mut after = lines;
        let line = after.take_whole();
        match line.trim_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', sign @ ..] => {
                declared = Some(sign.first().copied().filter(u8::is_ascii).unwrap_or(b'\t'));
            }
            _ if line.is_empty() || line.starts_with("# ") || line.starts_with(CODE_FENCE) => {}
            _ => break,
        }
        lines = after;
    }
    let mut ahead = lines;
    let [_names, second] = [(); 2].map(|()| ahead.take_whole());
    lines.separator = match declared {
        Some(separator) => separator,
        // psql's own table, or Markdown's.
        None if is_a_rule(second) && (wanted == 1 || second.contains(['+', '|'])) => {
            lines.has_quotes = false;
            if second.contains(['+', '|']) { b'|' } else { NO_SEPARATOR }
        }
        None if wanted == 1 => separator_of_one_column(lines),
        None => separator(lines, wanted)?,
    };
    Ok(lines)
}

pub fn is_a_rule(text: &str) -> bool {
    text.contains("---") && text.chars().all(|sign| "-+|: ".contains(sign))
}

/// A spreadsheet adds empty columns that once had a format.
pub fn used(cells: &[CsvCell]) -> usize {
    cells.iter().rposition(|cell| !cell.text.is_empty()).map_or(0, |last| last + 1)
}

fn without_footer(text: &str) -> &str {
    let is_a_count = |line: &str| line.starts_with('(') && (line.ends_with(" rows)") || line == "(1 row)");
    let text = text.trim_end_matches(['\n', '\r', ' ']);
    let is_fenced = text.trim_start().starts_with(CODE_FENCE);
    let text = text.strip_suffix(CODE_FENCE).filter(|_| is_fenced).unwrap_or(text);
    let start = text.trim_end().rfind(['\n', '\r']).unwrap_or(0);
    if is_a_count(text[start..].trim()) { &text[..start] } else { text }
}

/// What a separator does to the first lines, in parts of `LINES_TRIED`. Counts would favour a wrong one, which
/// finds further lines inside quotes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    split: usize,
    /// Split into a cell for each parameter.
    exact: usize,
}

fn fit(mut lines: Lines, separator: u8, wanted: usize) -> Fit {
    let (mut split, mut exact, mut tried, mut cells) = (0, 0, 0, Vec::new());
    lines.separator = separator;
    while tried < LINES_TRIED {
        let line = lines.read(&mut cells);
        tried += usize::from(!matches!(line, Ok(None)));
        let Ok(Some(_)) = line else { break };
        split += usize::from(cells.len() > 1);
        exact += usize::from(cells.len() >= wanted && used(&cells) <= wanted);
    }
    let [split, exact] = [split, exact].map(|count| count * LINES_TRIED / tried.max(1));
    Fit { split, exact }
}

fn separator(lines: Lines, wanted: usize) -> Result<u8, Mistake> {
    let mut fits = SEPARATORS.map(|(sign, name)| (fit(lines, sign, wanted), sign, name));
    fits.sort_by(|a, b| b.0.cmp(&a.0));
    let [(best, sign, name), (next, _, other), ..] = fits;
    if best == next && best.split > 0 {
        let problem = format!("either {name} or {other} could separate the columns");
        return Err(Mistake::new(lines.number, problem, "add a first line that says which, such as sep=;"));
    }
    Ok(sign)
}

/// A spreadsheet that separates with semicolons has no need of one here, and leaves `12,5` without quotes.
fn separator_of_one_column(lines: Lines) -> u8 {
    let splits_all = |sign: &u8| fit(lines, *sign, 1).split == LINES_TRIED;
    let is_one_number =
        |line: &str| !line.contains(|it: char| it.is_alphabetic() || it == '"') && !line.ends_with(',');
    SEPARATORS.map(|(sign, _)| sign).into_iter().find(splits_all).unwrap_or_else(|| {
        let mut with_commas = lines.rest.split(['\n', '\r']).filter(|line| line.contains(','));
        let has_numbers = lines.rest.contains(',') && with_commas.all(|line| is_one_number(line.trim()));
        if has_numbers { NO_SEPARATOR } else { b',' }
    })
}
