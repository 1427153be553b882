//! Finds where a file's values start, and which of its columns goes to which parameter.

use super::column::ParameterColumn;
use super::dialect::{self, is_a_rule, used};
use super::lines::{CsvCell, Lines};
use super::mistake::Mistake;
use super::number;
use crate::words;
use anyhow::Result;

/// Titles and the columns' names are among so many lines.
const HEAD: usize = 20;
const TOTALS: [&str; 7] = ["total", "totals", "grandtotal", "sum", "summe", "gesamt", "totale"];
const NAME_THEM: &str = "in the first line, name the columns that go to the query $1, $2 and so on";

pub struct CsvTable<'a> {
    /// From the first row of values.
    pub lines: Lines<'a>,
    /// For each parameter, its column.
    pub places: Vec<usize>,
    /// Whether the query's own names put the columns in another order.
    pub is_rearranged: bool,
    width: usize,
}

struct CsvLine<'a> {
    number: usize,
    cells: Vec<CsvCell<'a>>,
    after: Lines<'a>,
}

impl<'a> CsvTable<'a> {
    /// `compared` has, for each parameter, the column that the query compares it with. `columns` is empty until
    /// a server has told their types.
    pub fn find(
        text: &'a str,
        compared: &[Option<String>],
        columns: &[ParameterColumn],
    ) -> Result<Self, Mistake> {
        let wanted = compared.len();
        let lines = dialect::lines(text, wanted)?;
        let (mut head, mut after, mut cells) = (Vec::new(), lines, Vec::new());
        while head.len() < HEAD
            && let Some(number) = after.read(&mut cells)?
        {
            head.push(CsvLine { number, cells: cells.clone(), after });
        }
        let mut table =
            CsvTable { lines, places: Vec::from_iter(0..wanted), is_rearranged: false, width: wanted };
        if let Some(header) = header(&head, wanted, columns)? {
            let rule = head.get(header + 1).filter(|line| line.filled().next().is_some_and(is_a_rule));
            table.lines = rule.unwrap_or(&head[header]).after;
            table.place_columns(&head[header], compared)?;
        }
        Ok(table)
    }

    fn place_columns(&mut self, header: &CsvLine, compared: &[Option<String>]) -> Result<(), Mistake> {
        let (wanted, names) =
            (compared.len(), Vec::from_iter(header.cells.iter().map(|cell| plain(&cell.text))));
        let place_of = |name: &str| {
            let mut places = (0..names.len()).filter(|place| names[*place] == name);
            places.next().filter(|_| places.next().is_none())
        };
        self.width = used(&header.cells).max(wanted);
        if let Some(places) = (1..=wanted).map(|number| place_of(&format!("${number}"))).collect() {
            self.places = places;
            return Ok(());
        }
        // A column without a name is a margin, or holds the numbers of the rows.
        let named = Vec::from_iter((0..names.len()).filter(|place| !header.cells[*place].text.is_empty()));
        let is_unique = |name: &&Option<String>| compared.iter().filter(|other| other == name).count() == 1;
        let meant = Vec::from_iter(
            compared.iter().map(|name| place_of(&plain(Some(name).filter(is_unique)?.as_ref()?))),
        );
        if named.len() == wanted {
            self.places = named;
        }
        if let Some(places) = meant.iter().copied().collect::<Option<Vec<_>>>() {
            (self.is_rearranged, self.places) = (places != self.places, places);
        } else if header.cells.len() < wanted || self.places.last() != Some(&(self.width - 1)) {
            return Err(self.miscount(header.number, &header.cells, wanted));
        } else if let Some(index) = (0..wanted).find(|it| meant[*it].is_some_and(|at| at != self.places[*it]))
        {
            let problem =
                format!("by their names and by their order, different columns go to ${}", index + 1);
            return Err(Mistake::new(header.number, problem, NAME_THEM));
        }
        Ok(())
    }

    /// Hands `take` each line's number and all its cells.
    pub fn each_row(
        &self,
        mut take: impl FnMut(usize, &[CsvCell]) -> Result<(), Mistake>,
    ) -> Result<(), Mistake> {
        let (mut lines, mut cells, mut last) = (self.lines, Vec::new(), None);
        let least = self.places.iter().max().map_or(0, |place| place + 1);
        loop {
            let before = lines;
            let Some(line) = lines.read(&mut cells)? else { break };
            if cells.len() < least || (cells.len() > self.width && used(&cells) > self.width) {
                return Err(self.miscount(line, &cells, self.width));
            }
            for place in &self.places {
                if number::is_rounded(&cells[*place].text) {
                    return Err(Mistake::new(line, number::ROUNDED, number::WRITE_IN_FULL));
                }
            }
            take(line, &cells)?;
            last = Some(before);
        }
        match last.ok_or_else(Self::without_values)?.read(&mut cells)? {
            Some(line) if used(&cells) > 1 && TOTALS.contains(&plain(&cells[0].text).as_str()) => {
                let hint = "take it out; if it holds values, move it up";
                Err(Mistake::new(line, "the last line seems to hold totals", hint))
            }
            _ => Ok(()),
        }
    }

    pub fn without_values() -> Mistake {
        let hint = "the first line names the columns, and each later one is a set of values";
        Mistake::new(1, "the file holds no values", hint)
    }

    fn miscount(&self, line: usize, cells: &[CsvCell], expected: usize) -> Mistake {
        let found = words::count(if used(cells) > expected { used(cells) } else { cells.len() }, "column");
        let wanted = match expected == self.places.len() {
            true => format!("the query has {}", words::count(expected, "parameter")),
            false => format!("the table has {expected}"),
        };
        let hint = format!("quote a value that holds the separator; to leave columns out, {NAME_THEM}");
        Mistake::new(line, format!("this line has {found}, and {wanted}"), hint)
    }
}

impl CsvLine<'_> {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| &*cell.text).filter(|text| !text.is_empty())
    }

    /// A number or a date is no name, so psql's output needs no header.
    fn has_names(&self, at_least: usize) -> bool {
        let is_a_name =
            |text: &str| text.starts_with(|first: char| first.is_alphabetic() || "$_?".contains(first));
        self.filled().all(is_a_name) && self.filled().count() >= at_least
    }

    fn is_prose(&self) -> bool {
        self.filled().next().is_none_or(|text| text.contains(char::is_alphabetic))
    }
}

/// Which line names the columns.
fn header(head: &[CsvLine], wanted: usize, columns: &[ParameterColumn]) -> Result<Option<usize>, Mistake> {
    let titles = head.iter().take_while(|line| line.is_prose() && line.filled().count() < wanted).count();
    let first = match head.get(titles) {
        Some(line) if line.has_names(wanted) => Some(titles),
        _ => head.first().filter(|line| line.has_names(1)).map(|_| 0),
    };
    // A title that is as wide as the table shows by the empty line below it, and by the types.
    let follows_a_gap = |index: usize| head[index].number > head[index - 1].after.number;
    let Some(second) =
        (first.unwrap_or(0) + 1..head.len().saturating_sub(1)).find(|index| follows_a_gap(*index))
    else {
        return Ok(first);
    };
    if !head[second].has_names(wanted)
        || follows_a_gap(second + 1)
        || !head[..second].iter().all(CsvLine::is_prose)
    {
        return Ok(first);
    }
    let mut typed =
        columns.iter().zip(head[second].filled()).filter(|(column, _)| column.has_a_form()).peekable();
    if typed.peek().is_some() {
        return Ok(if typed.all(|(column, text)| !column.can_read(text)) { Some(second) } else { first });
    }
    if !columns.is_empty() && second == 1 && head[0].filled().any(|text| text.contains([' ', ':'])) {
        let hint = "take out the title, or else the empty line below";
        return Err(Mistake::new(head[0].number, "this could be a title, or the columns' names", hint));
    }
    Ok(first)
}

/// `Customer ID` is `customer_id`.
fn plain(name: &str) -> String {
    name.chars().filter(|sign| sign.is_alphanumeric() || *sign == '$').flat_map(char::to_lowercase).collect()
}
