//! The messages for one SQL command. They are the ones libpq sends for pgbench, so the server
//! does the same work for both tools.

use crate::script::{Sql, Variables};
use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use std::io;

const TEXT_FORMAT: i16 = 0;

/// Working space that a thread's clients share, so that none allocates per transaction.
#[derive(Default)]
pub struct Encoder {
    text: Vec<u8>,
    statement: String,
}

impl Encoder {
    pub fn simple(
        &mut self,
        preamble: &str,
        sql: &Sql,
        variables: &Variables,
        out: &mut BytesMut,
    ) -> io::Result<()> {
        self.text.clear();
        self.text.extend_from_slice(preamble.as_bytes());
        sql.render(variables, &mut self.text);
        frontend::query(str::from_utf8(&self.text).map_err(io::Error::other)?, out)
    }

    /// Runs the prepared statement `number`, or else the unnamed one, after parsing it if asked.
    pub fn extended(
        &mut self,
        sql: &Sql,
        number: Option<usize>,
        parse: bool,
        variables: &Variables,
        out: &mut BytesMut,
    ) -> io::Result<()> {
        self.statement.clear();
        if let Some(number) = number {
            self.statement.push_str("P_");
            self.statement.push_str(itoa::Buffer::new().format(number));
        }
        if parse {
            frontend::parse(&self.statement, sql.parameterised(), [], out)?;
        }
        let write_value = |slot: &_, out: &mut BytesMut| {
            self.text.clear();
            let defined = variables.write_text(*slot, &mut self.text);
            out.extend_from_slice(&self.text);
            Ok(if defined { IsNull::No } else { IsNull::Yes })
        };
        frontend::bind("", &self.statement, [], sql.parameters(), write_value, [TEXT_FORMAT], out)
            .map_err(|_| io::Error::other("a parameter is too large to send"))?;
        frontend::describe(b'P', "", out)?;
        frontend::execute("", 0, out)
    }
}
