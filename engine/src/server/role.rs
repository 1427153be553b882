//! Lets the workload's clients in, as the superuser or as the role that the user chose.

use super::Server;
use crate::bad_input;
use crate::experiment::{DATABASE, SUPERUSER, require_role};
use crate::wire::Connection;
use anyhow::Result;
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::password;

/// Whatever a setup has done to the role's password and limits.
pub fn admit(server: &Server, session: &mut Connection) -> Result<()> {
    let role = server.role();
    if role != SUPERUSER {
        let known = session.query("SELECT rolname FROM pg_catalog.pg_roles WHERE rolname !~ '^pg_'")?;
        require_role(role, known.iter().map(|row| row.get(0)).collect::<Result<Vec<String>, _>>()?)?;
        // A name is stored in its database's encoding, and is not converted when a client logs in.
        let encoding: String = session.query_row("SHOW server_encoding")?.get(0)?;
        if !role.is_ascii() && !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            return Err(bad_input!(
                "pgversus logs in with UTF-8, and a database in {encoding} spells {role} otherwise\n\
                 hint: rename the role in a setup, with ALTER ROLE, and give that name to --role"
            ));
        }
        session.query(&format!("GRANT CONNECT ON DATABASE {DATABASE} TO {}", escape_identifier(role)))?;
    }
    // It is sent hashed.
    let plain = server.env.password.expose().as_bytes();
    let hashed = match server.build.version.has_scram() {
        true => password::scram_sha_256(plain),
        false => password::md5(plain, role),
    };
    session.query(&format!(
        "ALTER ROLE {} LOGIN CONNECTION LIMIT -1 PASSWORD '{hashed}' VALID UNTIL 'infinity'",
        escape_identifier(role)
    ))?;
    Ok(())
}
