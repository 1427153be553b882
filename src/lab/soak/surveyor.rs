//! Reads the sizes of a soaking server's catalogs and largest tables.

use crate::lab::Venue;
use crate::lab::site::Site;
use crate::observe::relations::{self, Relation};
use crate::store::SoakRecord;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::Result;

pub struct Surveyor {
    session: Connection,
    version: Version,
    /// Ours, on an existing server.
    schema: Option<String>,
}

pub struct Survey {
    checkpoints: u64,
    catalogs: Vec<(String, Relation)>,
    tables: Vec<(String, Relation)>,
}

impl Surveyor {
    pub fn new(site: &Site) -> Result<Self> {
        let schema = match &site.trial.contenders[site.side].venue {
            Venue::Existing { guest, .. } => guest.schema.clone(),
            Venue::Own(_) => None,
        };
        Ok(Surveyor { session: site.administer()?, version: site.version(), schema })
    }

    pub fn survey(&mut self) -> Result<Survey> {
        let outcome = self.read();
        self.session.query("ROLLBACK")?;
        outcome
    }

    fn read(&mut self) -> Result<Survey> {
        let (session, version) = (&mut self.session, self.version);
        session
            .query(&format!("BEGIN READ ONLY; SET LOCAL {} = '500ms'", version.lock_patience_setting()))?;
        Ok(Survey {
            checkpoints: session.query_row(&format!("SELECT {}", version.checkpoints_sql()))?.get(0)?,
            catalogs: relations::catalogs(session, version)?,
            tables: relations::largest_tables(session, version, self.schema.as_deref()).unwrap_or_default(),
        })
    }
}

impl Survey {
    pub fn note(&self, seconds: f64, record: &mut SoakRecord) {
        record.checkpoints.push(seconds, self.checkpoints);
        self.catalogs
            .iter()
            .for_each(|(name, relation)| record.note_relation(seconds, name, true, *relation));
        self.tables.iter().for_each(|(name, relation)| record.note_relation(seconds, name, false, *relation));
    }
}
