//! Blocking queries, for loading and watching a server.

use super::{Connection, Error, Frame, ServerError, row_values, tag};
use postgres_protocol::IsNull;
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

    /// Runs one or more statements, and hands each message to `take`.
    pub fn stream(&mut self, sql: &str, take: impl FnMut(Frame)) -> Result<(), Error> {
        frontend::query(sql, &mut self.outgoing)?;
        self.frames_until(tag::READY, take)
    }

    /// The same for exactly one statement, with its parameters as text.
    pub fn stream_one(
        &mut self,
        sql: &str,
        parameters: &[Option<String>],
        take: impl FnMut(Frame),
    ) -> Result<(), Error> {
        let write = |value: &Option<String>, out: &mut bytes::BytesMut| {
            out.extend_from_slice(value.as_deref().unwrap_or_default().as_bytes());
            Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
        };
        frontend::parse("", sql, [], &mut self.outgoing)?;
        frontend::bind("", "", [], parameters, write, [], &mut self.outgoing)
            .map_err(|_| Error::Protocol("a parameter is too large to send".into()))?;
        frontend::describe(b'P', "", &mut self.outgoing)?;
        frontend::execute("", 0, &mut self.outgoing)?;
        frontend::sync(&mut self.outgoing);
        self.frames_until(tag::READY, take)
    }

    /// The types that the server gives a statement's parameters. Nothing is run.
    pub fn parameter_types(&mut self, sql: &str) -> Result<Vec<u32>, Error> {
        const PARAMETER_DESCRIPTION: u8 = b't';
        frontend::parse("", sql, [], &mut self.outgoing)?;
        frontend::describe(b'S', "", &mut self.outgoing)?;
        frontend::sync(&mut self.outgoing);
        let mut types = Vec::new();
        self.frames_until(tag::READY, |frame| {
            if let (PARAMETER_DESCRIPTION, [_, _, oids @ ..]) = (frame.tag, frame.body) {
                types.extend(oids.as_chunks().0.iter().map(|oid| u32::from_be_bytes(*oid)));
            }
        })?;
        Ok(types)
    }

    /// What the statements tell the client beside their rows.
    pub fn notices(&mut self, sql: &str) -> Result<Vec<String>, Error> {
        let mut notices = Vec::new();
        self.stream(sql, |frame| {
            notices.extend((frame.tag == tag::NOTICE).then(|| ServerError::parse(frame.body).to_string()))
        })?;
        Ok(notices)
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

    pub(super) fn rows_until(&mut self, last: u8) -> Result<Vec<Row>, Error> {
        let (mut rows, text) = (Vec::new(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        self.frames_until(last, |frame| {
            if frame.tag == tag::DATA_ROW {
                rows.push(Row(row_values(frame.body).map(|value| value.map(text)).collect()));
            }
        })?;
        Ok(rows)
    }

    /// Leaves nothing running on a server that we give up on.
    fn frames_until(&mut self, last: u8, take: impl FnMut(Frame)) -> Result<(), Error> {
        self.read_frames_until(last, take).inspect_err(|error| {
            if matches!(error, Error::Interrupted(_)) {
                let _ = self.cancel();
                self.hang_up();
            }
        })
    }

    fn read_frames_until(&mut self, last: u8, mut take: impl FnMut(Frame)) -> Result<(), Error> {
        self.flush()?;
        let mut failure = None;
        loop {
            let frame = self.wait_for_frame()?;
            take(frame);
            match frame.tag {
                tag::ERROR => match ServerError::parse(frame.body) {
                    error if error.ends_the_session() => return Err(error.into()),
                    error => failure = Some(error),
                },
                end if end == last || end == tag::READY => {
                    return failure.map_or(Ok(()), |error| Err(error.into()));
                }
                tag::COPY_IN => return Err(Error::Protocol("the server asks for data to COPY".into())),
                _ => {}
            }
        }
    }
}
