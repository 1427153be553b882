//! Workloads that are watched over time, and DDL whose cost to the catalogs is counted.

use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Soak {
    pub memory_limit: MemoryLimit,
    /// Being held up for this long is a stall.
    pub stall_time: Duration,
    /// For a statement. There is none unless the user asks, since a stall is to be seen through.
    pub timeout: Option<Duration>,
}

impl Soak {
    /// For a script. A job without a time runs once.
    pub const DEFAULT_TIME: Duration = Duration::from_secs(600);
    pub const DEFAULT_STALL_TIME: Duration = Duration::from_secs(1);
}

/// For the private memory of all a server's processes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MemoryLimit {
    #[default]
    Auto,
    Off,
    Bytes(u64),
    ShareOfMemory(f64),
}

impl MemoryLimit {
    /// `spare` is the memory that is free once the shared buffers are full.
    pub fn bytes(self, memory_bytes: u64, spare: u64) -> Option<u64> {
        match self {
            MemoryLimit::Auto => Some(spare / 2),
            MemoryLimit::Off => None,
            MemoryLimit::Bytes(bytes) => Some(bytes),
            MemoryLimit::ShareOfMemory(share) => Some((memory_bytes as f64 * share) as u64),
        }
    }
}

impl FromStr for MemoryLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        /// An idle server has about half of this.
        const LEAST: u64 = 30_000_000;
        let text = text.trim().to_ascii_lowercase();
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        match (text.as_str(), percent, text.parse::<bytesize::ByteSize>()) {
            ("auto", ..) => Ok(MemoryLimit::Auto),
            ("off", ..) => Ok(MemoryLimit::Off),
            (_, Some(percent), _) if percent > 0.0 && percent <= 100.0 => {
                Ok(MemoryLimit::ShareOfMemory(percent / 100.0))
            }
            (.., Ok(size)) if size.0 >= LEAST => Ok(MemoryLimit::Bytes(size.0)),
            _ => Err("give an amount of at least 30MB, a percentage of the memory, auto or off".to_owned()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ddl {
    /// The numbers of runs to project to.
    pub times: Vec<u64>,
    /// For every catalog, in place of what is measured.
    pub rows_per_page: Option<f64>,
}

impl Ddl {
    pub const DEFAULT_TIMES: [u64; 3] = [1000, 10_000, 100_000];
}
