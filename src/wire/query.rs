//! Blocking queries, for loading and watching a server.

use super::{Connection, Error, ServerError, row_values, tag};
use postgres_protocol::message::frontend::{self, CopyData};
use std::str::FromStr;

pub struct Row(Vec<Option<String>>);

impl Row {
    /// None for SQL's NULL.
    pub fn optional<T: FromStr>(&self, column: usize) -> Result<Option<T>, Error> {
        let unexpected = || Error::Protocol(format!("unexpected column {column} in {:?}", self.0));
        let text = self.0.get(column).ok_or_else(unexpected)?;
        text.as_ref().map(|text| text.parse().map_err(|_| unexpected())).transpose()
    }

    pub fn get<T: FromStr>(&self, column: usize) -> Result<T, Error> {
        self.optional(column)?.ok_or_else(|| Error::Protocol(format!("unexpected NULL in {:?}", self.0)))
    }
}

impl Connection {
    /// Runs one or more statements, and returns the rows of all.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Row>, Error> {
        frontend::query(sql, &mut self.outgoing)?;
        self.rows_until(tag::READY)
    }

    pub fn query_row(&mut self, sql: &str) -> Result<Row, Error> {
        let row = self.query(sql)?.pop();
        row.ok_or_else(|| Error::Protocol(format!("no row came back from: {sql}")))
    }

    /// Runs a `COPY ... FROM STDIN`. `fill` appends data, and returns whether there is more.
    pub fn copy_in(&mut self, sql: &str, mut fill: impl FnMut(&mut Vec<u8>) -> bool) -> Result<(), Error> {
        frontend::query(sql, &mut self.outgoing)?;
        self.rows_until(tag::COPY_IN)?;
        let (mut data, mut more) = (Vec::new(), true);
        while more {
            crate::host::interrupt::check().inspect_err(|_| self.hang_up())?;
            data.clear();
            more = fill(&mut data);
            CopyData::new(data.as_slice())?.write(&mut self.outgoing);
            self.flush()?;
        }
        frontend::copy_done(&mut self.outgoing);
        self.rows_until(tag::READY).map(drop)
    }

    /// Leaves nothing running on a server that we give up on.
    pub(super) fn rows_until(&mut self, last: u8) -> Result<Vec<Row>, Error> {
        self.read_rows_until(last).inspect_err(|error| {
            if matches!(error, Error::Interrupted(_)) {
                let _ = self.cancel();
                self.hang_up();
            }
        })
    }

    fn read_rows_until(&mut self, last: u8) -> Result<Vec<Row>, Error> {
        self.flush()?;
        let mut rows = Vec::new();
        let mut failure = None;
        loop {
            let frame = self.wait_for_frame()?;
            match frame.tag {
                tag::DATA_ROW => {
                    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
                    rows.push(Row(row_values(frame.body).map(|value| value.map(text)).collect()));
                }
                tag::ERROR => match ServerError::parse(frame.body) {
                    error if error.ends_the_session() => return Err(error.into()),
                    error => failure = Some(error),
                },
                end if end == last || end == tag::READY => {
                    return failure.map_or(Ok(rows), |error| Err(error.into()));
                }
                _ => {}
            }
        }
    }
}
