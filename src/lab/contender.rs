//! A side whose data is loaded.

use crate::builds::Build;
use crate::server::{Config, Template};

pub struct Contender<'a> {
    pub name: &'a str,
    pub build: &'a Build,
    pub template: &'a Template<'a>,
    pub config: Config,
    pub shared_buffers_bytes: u64,
}

impl Contender<'_> {
    /// Its buffers, and the page cache that its data would take.
    pub(super) fn memory_wanted(&self) -> u64 {
        self.shared_buffers_bytes + self.template.database_bytes
    }

    pub(super) fn data_fits_buffers(&self) -> bool {
        self.template.database_bytes < self.shared_buffers_bytes
    }

    /// Where its files lie matters even to a reader if they do not fit its buffers. A new copy
    /// for each round keeps that luck from lasting, unless copying would eat the budget.
    pub(super) fn is_worth_renewing(&self) -> bool {
        const LARGEST_RENEWED: u64 = 2 << 30;
        !self.data_fits_buffers() && self.template.database_bytes < LARGEST_RENEWED
    }
}
