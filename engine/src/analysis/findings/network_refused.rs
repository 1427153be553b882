//! A server was kept from connecting to another.

use super::sides::{Found, all_sides};
use crate::store::Header;

pub fn find(header: &Header) -> Found {
    let message = "Something in the data or the workload tried to connect to another server, and was refused. What needs \
                   that connection failed, or took another path than it would in production. --allow-network lets it, \
                   and it may then write to that server.";
    Vec::from_iter(header.network_refused.then(|| (all_sides(header).collect(), message.to_owned())))
}
