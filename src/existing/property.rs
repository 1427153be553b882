//! What a database held before we came.

use crate::wire::Connection;
use anyhow::Result;
use std::collections::BTreeSet;

pub struct Property {
    pub schemas: BTreeSet<String>,
    pub extensions: BTreeSet<String>,
    /// Functions, types and operator classes, each with its schema.
    pub of_extensions: BTreeSet<(String, String)>,
}

impl Property {
    pub fn read(session: &mut Connection) -> Result<Self> {
        let schemas = session.query(
            "SELECT nspname FROM pg_catalog.pg_namespace
             WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'",
        )?;
        let members = session.query(
            "SELECT nspname, name FROM pg_catalog.pg_namespace n
             JOIN (SELECT tableoid, oid, pronamespace, proname FROM pg_catalog.pg_proc
                   UNION ALL SELECT tableoid, oid, typnamespace, typname FROM pg_catalog.pg_type WHERE typrelid = 0
                   UNION ALL SELECT tableoid, oid, opcnamespace, opcname FROM pg_catalog.pg_opclass
                  ) objects (catalog, id, namespace, name) ON namespace = n.oid
             JOIN pg_catalog.pg_depend ON (classid, objid, deptype) = (catalog, id, 'e')",
        )?;
        let extensions = session.query("SELECT extname FROM pg_catalog.pg_extension")?;
        Ok(Property {
            extensions: extensions.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?,
            schemas: schemas.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?,
            of_extensions: members.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_>>()?,
        })
    }
}
