//! Waiting for threads.

use std::thread::ScopedJoinHandle;

/// Its result. A panic in it goes on in this thread.
pub fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
