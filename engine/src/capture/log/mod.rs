//! A server's log, as stderr, csvlog or jsonlog.

mod entry;
mod prefix;
mod records;
mod sessions;

pub use entry::LogEntry;
pub use records::RecordReader;
pub use sessions::Sessions;
