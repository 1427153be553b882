//! Waiting for threads, and the time that they spend.

use nix::time::ClockId;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread::ScopedJoinHandle;
use std::time::Duration;

/// Its result. A panic in it goes on in this thread.
pub fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Does `work` with each item on a thread of its own.
pub fn map<I: Send, T: Send>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let (work, items) = (&work, items.into_iter());
        Vec::from_iter(items.map(|item| scope.spawn(move || work(item)))).into_iter().map(join).collect()
    })
}

/// What a thread has spent.
#[derive(Clone, Copy, Default)]
pub struct ThreadTime {
    pub cpu: Duration,
    /// Ready to run, but without a CPU.
    pub waited: Duration,
}

impl ThreadTime {
    /// Of the calling one.
    pub fn so_far() -> Self {
        ThreadTime { cpu: own_cpu(), waited: time_waited() }
    }

    pub fn since(self, earlier: Self) -> Self {
        ThreadTime {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            waited: self.waited.saturating_sub(earlier.waited),
        }
    }
}

impl std::ops::AddAssign for ThreadTime {
    fn add_assign(&mut self, more: Self) {
        self.cpu += more.cpu;
        self.waited += more.waited;
    }
}

/// How long the calling thread has been ready to run without getting a CPU. It stays zero where the kernel keeps no count.
fn time_waited() -> Duration {
    thread_local! {
        // Kept open, and read without allocating, since the driver asks around every slice.
        static COUNTS: Option<File> = File::open("/proc/thread-self/schedstat").ok();
    }
    let nanoseconds = COUNTS.with(|file| {
        let mut bytes = [0; 64];
        let length = file.as_ref()?.read_at(&mut bytes, 0).ok()?;
        str::from_utf8(&bytes[..length]).ok()?.split(' ').nth(1)?.parse().ok()
    });
    Duration::from_nanos(nanoseconds.unwrap_or(0))
}

/// The calling thread's.
pub fn own_cpu() -> Duration {
    // It fails only for a clock that does not exist.
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}
