//! The sides are reached in different ways, which can outweigh any difference between the servers.

use super::sides::{Found, all_sides, describe_groups, group_by};
use crate::store::{ExistingRecord, Header};

pub fn find(header: &Header) -> Found {
    let ours = ExistingRecord {
        over_tcp: header.experiment.tcp,
        on_this_machine: true,
        ..ExistingRecord::default()
    };
    let groups = group_by(header, |side| Some(way(header.sides[side].existing.as_ref().unwrap_or(&ours))));
    if groups.len() < 2 {
        return Vec::new();
    }
    let has_ours_on_a_socket = !ours.over_tcp && header.sides.iter().any(|side| side.existing.is_none());
    let message = format!(
        "The sides are reached in different ways: {}. That is part of what was compared, and for short \
         statements can be worth a quarter or more.{}",
        describe_groups(header, &groups),
        if has_ours_on_a_socket { " --tcp puts the servers that pgversus starts on loopback." } else { "" }
    );
    vec![(all_sides(header).collect(), message)]
}

fn way(server: &ExistingRecord) -> String {
    let path = match (server.over_tcp, server.on_this_machine) {
        (false, _) => "a socket",
        (true, true) => "loopback TCP",
        (true, false) => "the network",
    };
    let pooler = server.pool_mode.as_ref().map(|mode| format!(" to a {mode} pooler"));
    format!("{path}{}{}", if server.encrypted { " with TLS" } else { "" }, pooler.unwrap_or_default())
}
