//! Keeps passwords that were typed on the command line out of the process list and of messages.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;

/// The ends of those arguments that may hold a password, from where it could begin.
pub struct Secrets(Vec<String>);

fn secret_end(argument: &str) -> Option<&str> {
    crate::password::possible_start(argument).map(|at| &argument[at..])
}

impl Secrets {
    pub fn find(arguments: &[OsString]) -> Self {
        Secrets(
            arguments
                .iter()
                .filter_map(|argument| secret_end(&argument.to_string_lossy()).map(str::to_owned))
                .collect(),
        )
    }

    pub fn hide_in(&self, message: String) -> String {
        crate::password::hide(&self.0.iter().fold(message, |message, secret| message.replace(secret, "...")))
    }

    /// Overwrites our own arguments, which any user can read. Until then they show, so the manual
    /// prefers other ways to give a password; for the same reason, a failure here is no error.
    pub fn hide_from_process_list(&self) -> Option<()> {
        self.0.first()?;
        let start = procfs::process::Process::myself().ok()?.stat().ok()?.arg_start?;
        let line = std::fs::read("/proc/self/cmdline").ok()?;
        let memory = OpenOptions::new().write(true).open("/proc/self/mem").ok()?;
        for secret in &self.0 {
            for at in memchr::memmem::find_iter(&line, secret) {
                memory.write_all_at(&vec![b'*'; secret.len()], start + at as u64).ok()?;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_argument_that_may_hold_a_password_is_hidden() {
        let ends = [
            "--x=postgres://a:b/c@h",
            "host=h Password = 'a b'",
            "postgres://a@h:5/d",
            "password_encryption=md5",
        ]
        .map(secret_end);
        assert_eq!(ends, [Some("://a:b/c@h"), Some("Password = 'a b'"), None, None]);
        let ends = ["18 my.token=x", "-Dpwd=x", "h?pass%77ord=x", "h?options=a.pwd%3Dx", "a --password x"]
            .map(secret_end);
        assert_eq!(
            ends,
            ["my.token=x", "-Dpwd=x", "pass%77ord=x", "?options=a.pwd%3Dx", "a --password x"].map(Some)
        );
    }
}
