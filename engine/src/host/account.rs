//! The account that runs the servers. PostgreSQL refuses to run as root.

use crate::bad_input;
use anyhow::Result;
use nix::unistd::{User, geteuid};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Not `postgres`: a scratch server should be unable to touch a real server's files.
const DEFAULT_USER: &str = "nobody";

#[derive(Clone, Debug)]
pub enum Account {
    Ours,
    /// We are root, and the servers run as this user.
    Unprivileged {
        name: String,
        uid: u32,
        gid: u32,
    },
}

impl Account {
    pub fn for_servers() -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Account::Ours);
        }
        let name = std::env::var("PGVERSUS_USER").unwrap_or_else(|_| DEFAULT_USER.to_owned());
        match User::from_name(&name)? {
            Some(user) if !user.uid.is_root() => {
                Ok(Account::Unprivileged { name, uid: user.uid.as_raw(), gid: user.gid.as_raw() })
            }
            _ => Err(bad_input!(
                "PostgreSQL does not run as root, and there is no unprivileged user `{name}`\n\
                 hint: name one in PGVERSUS_USER, or run pgversus as an ordinary user"
            )),
        }
    }

    /// Makes the account the owner of a file or folder that we created.
    pub fn give(&self, path: &Path) -> io::Result<()> {
        match self {
            Account::Ours => Ok(()),
            Account::Unprivileged { uid, gid, .. } => std::os::unix::fs::lchown(path, Some(*uid), Some(*gid)),
        }
    }

    pub fn owns(&self, file: &std::fs::Metadata) -> bool {
        match self {
            Account::Ours => file.uid() == geteuid().as_raw(),
            Account::Unprivileged { uid, .. } => file.uid() == *uid,
        }
    }

    /// The outermost folder above `path` that the account may not pass through.
    pub fn barrier_above<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let Account::Unprivileged { uid, gid, .. } = self else {
            return None;
        };
        let closed = |folder: &&Path| {
            folder.metadata().is_ok_and(|found| {
                let search_bit = match (found.uid() == *uid, found.gid() == *gid) {
                    (true, _) => 0o100,
                    (false, true) => 0o010,
                    (false, false) => 0o001,
                };
                found.mode() & search_bit == 0
            })
        };
        path.ancestors().skip(1).filter(closed).last()
    }
}
