//! The values that a query's parameters are drawn from, in little more memory than their text takes.

/// UTF-8 has neither byte.
const END_OF_TEXT: u8 = 0xff;
const NULL: u8 = 0xfe;
/// An offset for every row would outweigh short rows.
const BYTES_BETWEEN_MARKS: usize = 128;

#[derive(Debug, Default)]
pub struct Rows {
    bytes: Vec<u8>,
    /// Some rows' numbers, with where they start.
    marks: Vec<(usize, usize)>,
    count: usize,
}

impl Rows {
    /// Each row must then get as many values as the others.
    pub fn begin_row(&mut self) {
        if self.marks.last().is_none_or(|(_, start)| self.bytes.len() - start >= BYTES_BETWEEN_MARKS) {
            self.marks.push((self.count, self.bytes.len()));
        }
        self.count += 1;
    }

    pub fn push(&mut self, value: Option<&str>) {
        self.bytes.extend_from_slice(value.unwrap_or_default().as_bytes());
        self.bytes.push(if value.is_some() { END_OF_TEXT } else { NULL });
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The values of a row below `count`. None is NULL.
    pub fn get(&self, row: usize, width: usize) -> impl Iterator<Item = Option<&[u8]>> {
        let (marked, start) = self.marks[self.marks.partition_point(|(marked, _)| *marked <= row) - 1];
        let (bytes, mut start) = (&self.bytes[start..], 0);
        let values = memchr::memchr2_iter(END_OF_TEXT, NULL, bytes).map(move |end| {
            let value = &bytes[std::mem::replace(&mut start, end + 1)..end];
            (bytes[end] == END_OF_TEXT).then_some(value)
        });
        values.skip((row - marked) * width).take(width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_comes_back() {
        let row = |number: usize| {
            [Some("é".repeat(number % 90)), (!number.is_multiple_of(3)).then(|| number.to_string())]
        };
        let mut rows = Rows::default();
        for number in 0..500 {
            rows.begin_row();
            row(number).iter().for_each(|value| rows.push(value.as_deref()));
        }
        for number in 0..rows.count() {
            assert!(rows.get(number, 2).eq(row(number).iter().map(|it| it.as_deref().map(str::as_bytes))));
        }
    }
}
