//! One connection stack, for the load and for administration.

mod authentication;
mod certificate;
mod connection;
mod dial;
mod error;
mod locate;
mod message;
mod policy;
mod pooler;
mod query;
mod route;
mod startup;
mod target;
mod tls;

pub use connection::Connection;
pub use error::{Conflict, Error, ServerError};
pub use locate::{Located, locate};
pub use message::{Frame, column_names, column_types, row_values, tag};
pub use pooler::probe_pooling;
pub use query::Row;
pub use route::Address;
pub use startup::sql_to_set;
pub use target::{Pooling, Target};
