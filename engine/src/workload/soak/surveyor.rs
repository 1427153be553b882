//! Reads the sizes of a soaking server's catalogs and largest tables.

use crate::measure::{RunningSide, ServerKind};
use crate::observe::relations;
use crate::store::{Relation, SoakRecord};
use crate::version::Version;
use crate::wire::Connection;
use anyhow::Result;

pub struct Surveyor {
    session: Connection,
    version: Version,
    /// Ours, on an existing server.
    schema: Option<String>,
}

pub struct RelationSizes {
    checkpoints: u64,
    catalogs: Vec<(String, Relation)>,
    tables: Vec<(String, Relation)>,
}

impl Surveyor {
    pub fn new(side: &RunningSide) -> Result<Self> {
        let schema = match &side.case.sides[side.side].server {
            ServerKind::Existing { existing_side, .. } => existing_side.schema.clone(),
            ServerKind::Managed(_) => None,
        };
        Ok(Surveyor { session: side.administer()?, version: side.version(), schema })
    }

    pub fn survey(&mut self) -> Result<RelationSizes> {
        let outcome = self.read();
        self.session.query("ROLLBACK")?;
        outcome
    }

    fn read(&mut self) -> Result<RelationSizes> {
        let (session, version) = (&mut self.session, self.version);
        session
            .query(&format!("BEGIN READ ONLY; SET LOCAL {} = '500ms'", version.lock_patience_setting()))?;
        Ok(RelationSizes {
            checkpoints: session.query_row(&format!("SELECT {}", version.checkpoints_sql()))?.get(0)?,
            catalogs: relations::catalogs(session, version)?,
            tables: relations::largest_tables(session, version, self.schema.as_deref()).unwrap_or_default(),
        })
    }
}

impl RelationSizes {
    pub fn note(&self, seconds: f64, record: &mut SoakRecord) {
        record.checkpoints.push(seconds, self.checkpoints);
        self.catalogs
            .iter()
            .for_each(|(name, relation)| record.note_relation(seconds, name, true, *relation));
        self.tables.iter().for_each(|(name, relation)| record.note_relation(seconds, name, false, *relation));
    }
}
