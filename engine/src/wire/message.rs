//! Messages from the server, read in place. postgres-protocol's own parser hands out owned
//! buffers, which the driver cannot afford for every row.

pub mod tag {
    pub use postgres_protocol::message::backend::{
        AUTHENTICATION_TAG as AUTHENTICATION, BACKEND_KEY_DATA_TAG as BACKEND_KEY_DATA,
        COMMAND_COMPLETE_TAG as COMMAND_COMPLETE, COPY_IN_RESPONSE_TAG as COPY_IN,
        COPY_OUT_RESPONSE_TAG as COPY_OUT, DATA_ROW_TAG as DATA_ROW, ERROR_RESPONSE_TAG as ERROR,
        NOTICE_RESPONSE_TAG as NOTICE, PARSE_COMPLETE_TAG as PARSE_COMPLETE, READY_FOR_QUERY_TAG as READY,
        ROW_DESCRIPTION_TAG as ROW_DESCRIPTION,
    };
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub tag: u8,
    pub body: &'a [u8],
}

/// The values of a DataRow. None is SQL's NULL.
pub fn row_values(body: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    let mut rest = body.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        rest = after;
        match usize::try_from(i32::from_be_bytes(*length)) {
            Ok(length) => rest.split_off(..length).map(Some),
            Err(_) => Some(None),
        }
    })
}

/// The names in a RowDescription.
pub fn column_names(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    columns(body).map(|(name, _)| name)
}

/// The ids of the types in a RowDescription.
pub fn column_types(body: &[u8]) -> impl Iterator<Item = u32> {
    columns(body).map(|(_, kind)| kind)
}

fn columns(body: &[u8]) -> impl Iterator<Item = (&[u8], u32)> {
    /// The name's terminator, then its table and column.
    const BEFORE_TYPE: usize = 7;
    /// The type, then its size, modifier and format.
    const FROM_TYPE: usize = 12;
    let mut rest = body.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        let name = rest.split_off(..memchr::memchr(0, rest)?)?;
        rest.split_off(..BEFORE_TYPE)?;
        Some((name, u32::from_be_bytes(*rest.split_off(..FROM_TYPE)?.first_chunk()?)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_and_empty_values_are_told_apart() {
        let body = b"\0\x03\0\0\0\x02ab\xff\xff\xff\xff\0\0\0\0";
        let values: Vec<_> = row_values(body).collect();
        assert_eq!(values, [Some(&b"ab"[..]), None, Some(b"")]);
    }

    #[test]
    fn a_cut_off_row_ends_without_a_panic() {
        assert_eq!(row_values(b"\0\x01\0\0\0\x09ab").count(), 0);
        assert_eq!(column_names(b"\0\x01id\0abc").count(), 0);
    }
}
