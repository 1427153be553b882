//! A side's data: where it comes from, the template that it is loaded into, and the cache of templates.

mod backup;
pub mod kept;
mod load;
mod restoration;
mod restore;
mod setup;
pub mod sharing;
mod source;
mod suite;
mod tables;
mod template;

pub use backup::RecoveredBackup;
pub use kept::cache_id;
pub use load::Recipe;
pub use restoration::Restoration;
pub use restore::OpenedDump;
pub use setup::run_with as run_setup;
pub use source::DataSource;
pub use suite::load as load_suite;
pub use tables::{Layout, bytes_at_scale, load as load_tables, run_step as run_init_step, scale_of_tables};
pub use template::{LARGE_BYTES, Template};
