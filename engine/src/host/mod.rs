//! The machine we run on: folders, privileges, CPUs, and children that die with us.

pub mod account;
mod cgroup;
pub mod child;
pub mod clock;
pub mod copy;
pub mod cpus;
pub mod disk;
pub mod home;
pub mod interrupt;
pub mod launcher;
pub mod lock;
pub mod machine;
pub mod network;
pub mod packed;
pub mod page_cache;
pub mod scratch;
pub mod supervisor;
pub mod survey;
pub mod threads;
