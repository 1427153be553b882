//! What either backend hands over.

use crate::wire::Error;
use anyhow::Result;

/// A connection's place, and whether what came could be fed to it.
pub type Arrival = (usize, Result<(), Error>);
