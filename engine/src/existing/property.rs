//! What a database held before we came.

use crate::wire::{Connection, Row};
use anyhow::Result;
use std::collections::BTreeSet;

pub struct Property {
    pub schemas: BTreeSet<String>,
    pub extensions: BTreeSet<String>,
    /// Relations, functions and types, each with its schema.
    pub objects: BTreeSet<(String, String)>,
    /// Those of them that are no tables and belong to extensions, and their operator classes.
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
        let objects = session.query(
            "SELECT nspname, name FROM pg_catalog.pg_namespace n
             JOIN (SELECT relnamespace, relname FROM pg_catalog.pg_class
                   UNION SELECT pronamespace, proname FROM pg_catalog.pg_proc
                   UNION SELECT typnamespace, typname FROM pg_catalog.pg_type
                  ) objects (namespace, name) ON namespace = n.oid AND nspname !~ '^pg_'",
        )?;
        let pairs =
            |rows: Vec<Row>| rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_>>();
        let extensions = session.query("SELECT extname FROM pg_catalog.pg_extension")?;
        Ok(Property {
            extensions: extensions.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?,
            schemas: schemas.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?,
            of_extensions: pairs(members)?,
            objects: pairs(objects)?,
        })
    }
}
