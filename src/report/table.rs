//! A table of texts, which each format lays out in its own way.

use crate::analysis::Verdict;

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// What to colour it by. The text says it too.
    pub verdict: Option<Verdict>,
    /// Not to be relied on. The text says that too.
    pub is_dim: bool,
    /// The position of the case that it names. The page links to that.
    pub case: Option<usize>,
}

impl Cell {
    pub fn naming(position: usize, title: &str) -> Self {
        Cell { case: Some(position), ..title.to_owned().into() }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Cell { text, ..Cell::default() }
    }
}

pub struct Column {
    pub title: String,
    pub cells: Vec<Cell>,
    /// Words go to the left, and figures to the right.
    pub is_left: bool,
}

impl Column {
    pub fn new(title: &str, cells: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        Column { title: title.to_owned(), cells: cells.into_iter().map(Into::into).collect(), is_left: false }
    }

    pub fn left(self) -> Self {
        Column { is_left: true, ..self }
    }
}

#[derive(Default)]
pub struct Table {
    pub columns: Vec<Column>,
    /// Each column is a text of its own, such as a plan, and its cells are the lines.
    pub is_a_listing: bool,
}

impl Table {
    /// Columns with nothing in them are left out.
    pub fn of(columns: impl IntoIterator<Item = Column>) -> Self {
        let filled = |column: &Column| column.cells.iter().any(|cell| !cell.text.is_empty());
        Table { columns: columns.into_iter().filter(filled).collect(), is_a_listing: false }
    }

    pub fn listing(columns: impl IntoIterator<Item = Column>) -> Self {
        Table { is_a_listing: true, ..Table::of(columns) }
    }

    /// Cuts the texts of the widest columns short, until all together have at most `width` characters.
    pub fn narrowed_to(mut self, width: usize) -> Self {
        const NARROWEST: usize = 11;
        let of_column = |column: &Column| {
            let texts = column.cells.iter().map(|cell| &cell.text).chain([&column.title]);
            texts.map(|text| console::measure_text_width(&crate::words::printable(text))).max().unwrap_or(0)
        };
        let widths = Vec::from_iter(self.columns.iter().map(of_column));
        let fits = |most: &usize| widths.iter().map(|own| own.min(most)).sum::<usize>() <= width;
        let most = (NARROWEST..=width).rev().find(fits).unwrap_or(NARROWEST);
        for cell in self.columns.iter_mut().flat_map(|column| &mut column.cells) {
            cell.text = console::truncate_str(&crate::words::printable(&cell.text), most, "…").into_owned();
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Each cell with whether it goes to the left.
    pub fn rows(&self) -> Vec<Vec<(&Cell, bool)>> {
        let row = |index| {
            self.columns
                .iter()
                .filter_map(|column| Some((column.cells.get(index)?, column.is_left)))
                .collect()
        };
        (0..self.columns.first().map_or(0, |column| column.cells.len())).map(row).collect()
    }

    /// The titles and then each row, with every text shown by `show` and padded to its column's width.
    pub fn padded(&self, show: impl Fn(&Cell, bool) -> String) -> Vec<Vec<String>> {
        let mut lines = Vec::new();
        for column in &self.columns {
            let title = show(&column.title.clone().into(), true);
            let texts =
                Vec::from_iter([title].into_iter().chain(column.cells.iter().map(|cell| show(cell, false))));
            let width = texts.iter().map(|text| console::measure_text_width(text)).max().unwrap_or(0);
            let alignment = if column.is_left { console::Alignment::Left } else { console::Alignment::Right };
            lines.resize(lines.len().max(texts.len()), Vec::new());
            for (line, text) in lines.iter_mut().zip(&texts) {
                line.push(console::pad_str(text, width, alignment, None).into_owned());
            }
        }
        lines
    }
}

/// A course in at most `width` characters, from zero up to `highest`.
pub fn bars(values: &[f64], highest: f64, width: usize) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let mean = |part: &[f64]| part.iter().sum::<f64>() / part.len() as f64;
    let bar = |part: &[f64]| BARS[((mean(part) / highest * 7.0).round() as usize).min(7)];
    values.chunks(values.len().div_ceil(width).max(1)).map(bar).collect()
}
