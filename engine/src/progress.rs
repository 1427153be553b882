//! What the user sees on stderr while waiting: a live line on a terminal, plain lines in a log.
//!
//! Nothing here runs a thread, so the display never competes with a timed slice.

use crate::{password, words};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::time::{Duration, Instant};

/// A log gets a status line this often at most.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// A line that stays.
pub fn note(text: &str) {
    styled_note(&fit_to_show(text));
}

pub fn error(text: &str) {
    styled_note(&format!("{} {}", console::style("error:").for_stderr().red().bold(), fit_to_show(text)));
}

/// Its control codes are obeyed, so it must hold no server's text.
pub fn styled_note(text: &str) {
    // A closed stderr is no reason to lose a measurement.
    let _ = writeln!(std::io::stderr(), "{text}");
}

fn fit_to_show(text: &str) -> String {
    words::without_control_codes(&password::hide(text))
}

/// A line that is replaced as work goes on, and removed at the end.
pub struct Status {
    bar: ProgressBar,
    logged: Instant,
}

impl Status {
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("{bar:16} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Status { bar: ProgressBar::new(1000).with_style(style), logged: Instant::now() }
    }

    /// `done` runs from 0 to 1.
    pub fn show(&mut self, done: f64, text: &str) {
        if !self.bar.is_hidden() {
            self.bar.set_position((done.clamp(0.0, 1.0) * 1000.0) as u64);
            self.bar.set_message(words::printable(text));
        } else if self.logged.elapsed() >= LOG_INTERVAL {
            self.logged = Instant::now();
            note(&format!("  {text}"));
        }
    }

    /// Makes way for a note. The next `show` brings the line back.
    pub fn clear(&mut self) {
        *self = Status::start();
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
