//! Measurements that must not pass for a plain result.
