//! A query's parameters, from CSV as a spreadsheet or psql saves it.

use super::text;
use crate::script::Row;
use crate::{bad_input, words};
use anyhow::Result;

/// `wanted` is the number of parameters. Messages quote no value, since those are the user's data.
pub fn read(name: &str, bytes: &[u8], wanted: usize) -> Result<Vec<Row>> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    let text = text::with_plain_line_ends(&text);
    if let Some(at) = text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
        let line = text[..at].matches('\n').count() + 1;
        return Err(bad_input!(
            "{name}:{line}: this line is not UTF-8\nhint: save the file as \"CSV UTF-8\""
        ));
    }
    let mut lines = lines(name, &text)?;
    // psql's footer, if it was not asked for CSV.
    lines.pop_if(|(_, cells)| {
        cells[0].starts_with('(') && (cells[0].ends_with(" rows)") || cells[0] == "(1 row)")
    });
    let is_a_rule = |cell: &str| cell.starts_with("---") && cell.chars().all(|c| "-+".contains(c));
    if lines.get(1).is_some_and(|(_, cells)| is_a_rule(&cells[0])) {
        lines.remove(1);
    }
    if let [(line, first), (_, second), ..] = &lines[..]
        && used(first) == 1
        && used(second) == wanted
        && wanted > 1
        && are_names(second)
    {
        return Err(bad_input!(
            "{name}:{line}: this seems to be a title\nhint: take out what stands above the columns' names"
        ));
    }
    let header = lines.first().is_some_and(|(_, cells)| are_names(cells)).then(|| lines.remove(0));
    if lines.is_empty() {
        return Err(bad_input!(
            "{name} holds no values\nhint: its first line names the columns, and each later one is a set of values"
        ));
    }
    let mut columns = Vec::from_iter(0..wanted);
    if let Some((line, names)) = &header {
        require_count(name, *line, names, wanted)?;
        let place = |index: usize| names.iter().position(|title| *title == format!("${}", index + 1));
        columns = (0..wanted).map(place).collect::<Option<_>>().unwrap_or(columns);
    }
    let row = |(line, cells): &(u64, Vec<String>)| {
        require_count(name, *line, cells, wanted)?;
        if cells.iter().any(|cell| is_rounded(cell)) {
            return Err(bad_input!(
                "{name}:{line}: a spreadsheet has rounded a number here, to the form 1.2E+15\n\
                 hint: format the column as text, and write the number in full"
            ));
        }
        Ok(columns
            .iter()
            .map(|column| Some(cells[*column].clone()).filter(|cell| !cell.is_empty()))
            .collect())
    };
    lines.iter().map(row).collect()
}

/// Those that hold anything, with their numbers.
fn lines(name: &str, text: &str) -> Result<Vec<(u64, Vec<String>)>> {
    if text.matches('"').count() % 2 == 1 {
        let line = text.lines().position(|line| line.matches('"').count() % 2 == 1).unwrap_or(0) + 1;
        return Err(bad_input!(
            "{name}:{line}: a quote is not closed\nhint: write \"a \"\" b\" for a value with a quote"
        ));
    }
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut lines = Vec::new();
    for record in reader.records() {
        let record = record?;
        let place = record.position().map_or((0, 1), |place| (place.byte() as usize, place.line()));
        // The reader counts from the blank lines before a record.
        let line = place.1 + text[place.0..].bytes().take_while(|byte| *byte == b'\n').count() as u64;
        if record.iter().skip(1).any(|cell| cell.starts_with(" \"")) {
            return Err(bad_input!(
                "{name}:{line}: a space comes before a quote\nhint: take out the spaces after commas"
            ));
        }
        if lines.is_empty() && record.get(0).is_some_and(|cell| cell.starts_with("sep=")) {
            return Err(bad_input!(
                "{name}:{line}: `sep=` is Excel's own\nhint: take the line out, and separate with commas"
            ));
        }
        let cells = Vec::from_iter(record.iter().map(|cell| cell.trim().to_owned()));
        lines.extend(cells.iter().any(|cell| !cell.is_empty()).then_some((line, cells)));
    }
    Ok(lines)
}

/// A number or a date is no name, so psql's output needs no header.
fn are_names(cells: &[String]) -> bool {
    cells
        .iter()
        .filter_map(|cell| cell.chars().next())
        .all(|first| first.is_alphabetic() || "$_?".contains(first))
}

/// A spreadsheet adds empty columns that once had a format.
fn used(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn require_count(name: &str, line: u64, cells: &[String], wanted: usize) -> Result<()> {
    let used = used(cells);
    if cells.len() >= wanted && used <= wanted {
        return Ok(());
    }
    let other = [(';', "semicolons"), ('\t', "tabs"), ('|', "bars")]
        .into_iter()
        .find(|(sign, _)| cells.iter().any(|cell| cell.contains(*sign)));
    let hint = match other {
        Some((_, signs)) => {
            format!("it seems to be separated by {signs}; save it with commas, and points in numbers")
        }
        None => "give one for each of $1, $2 and so on, and quote a value that holds a comma".to_owned(),
    };
    Err(bad_input!(
        "{name}:{line}: this line has {}, and the query has {}\nhint: {hint}",
        words::count(if used > wanted { used } else { cells.len() }, "column"),
        words::count(wanted, "parameter")
    ))
}

fn is_rounded(cell: &str) -> bool {
    cell.split_once("E+")
        .is_some_and(|(_, power)| power.len() == 2 && cell.parse::<f64>().is_ok_and(|it| it >= 1e11))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> String {
        read("p.csv", text.as_bytes(), 2).map_or_else(|error| error.to_string(), |rows| format!("{rows:?}"))
    }

    #[test]
    fn the_ways_of_saving_give_the_same_values() {
        for text in [
            "id,town\n1,\"Köln, Süd\"\n2,\n",
            "\u{feff}ID,Town,\r\n\r\n\"1\",\"Köln, Süd\",\r\n 2 ,\"\",\r\n,,\r\n",
            "1,\"Köln, Süd\"\r2,",
            "$2,$1\n\"Köln, Süd\",1\n,2\n(2 rows)\n",
        ] {
            assert_eq!(values(text), r#"[[Some("1"), Some("Köln, Süd")], [Some("2"), None]]"#, "{text:?}");
        }
    }

    #[test]
    fn the_rule_under_psqls_header_is_no_value() {
        let rows = read("p.csv", b" email\n-------\n a@b\n(1 row)\n", 1).unwrap();
        assert_eq!(format!("{rows:?}"), r#"[[Some("a@b")]]"#);
    }

    #[test]
    fn what_is_ambiguous_is_refused_with_its_line_and_cause() {
        for (text, expected) in [
            (
                "id;town\n1;a",
                "p.csv:1: this line has 1 column, and the query has 2 parameters\nhint: it seems to be separated by semi",
            ),
            ("id,town\n\n\n1,a,b", "p.csv:4: this line has 3 columns"),
            ("id,town\n1.23457E+17,a", "p.csv:2: a spreadsheet has rounded"),
            ("id,town\n1,\"a\n2,b", "p.csv:2: a quote"),
            ("id,town\n1, \"a\"", "p.csv:2: a space"),
            ("Our customers,\n\nid,town\n1,a", "p.csv:1: this seems to be a title"),
            ("id,town\n", "p.csv holds no values"),
        ] {
            assert!(values(text).starts_with(expected), "{}", values(text));
        }
        assert!(
            read("p.csv", b"a,b\n1,K\xf6ln", 2)
                .unwrap_err()
                .to_string()
                .starts_with("p.csv:2: this line is not UTF-8")
        );
    }
}
