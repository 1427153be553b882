//! Roles, row security and the settings that a dump brings.
