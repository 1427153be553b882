//! One connection stack, for the load and for administration.

mod connection;
mod error;
mod message;
mod query;
mod startup;

pub use connection::{Connection, Received};
pub use error::{Error, ServerError};
pub use message::{Frame, column_names, row_values, tag};
pub use query::Row;
pub use startup::{Address, Password, Target};
