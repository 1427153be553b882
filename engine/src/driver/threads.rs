//! The driver's threads. The same ones serve every side, so that a well-placed thread favours none.

use super::abort::{Abort, Fault};
use crate::host::clock::SideTime;
use anyhow::{Context, Result};
use std::sync::mpsc;

/// One thread's share of a side's clients, with their event loop.
pub trait Worker: Send + 'static {
    /// See [`super::EventLoop::advance`].
    fn advance(&mut self, pause: SideTime) -> Result<bool, Abort>;
}

/// The calling thread is the first of them. The others end when this is dropped.
pub struct Threads {
    others: Vec<mpsc::Sender<Box<dyn FnOnce() + Send>>>,
}

impl Threads {
    pub fn start(count: usize) -> Result<Self> {
        let mut others = Vec::new();
        for _ in 1..count {
            let (tasks, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
            std::thread::Builder::new()
                .name("driver".into())
                .spawn(move || queue.into_iter().for_each(|task| task()))?;
            others.push(tasks);
        }
        Ok(Threads { others })
    }

    /// Advances each worker on its own thread. The inner result is whether all are done.
    pub fn advance(&self, workers: &mut Vec<impl Worker>, pause: SideTime) -> Result<Result<bool, Abort>> {
        let hand_over = |(mut worker, thread): (_, &mpsc::Sender<Box<dyn FnOnce() + Send>>)| {
            let (reply, result) = mpsc::sync_channel(1);
            // If the thread is gone, `recv` says so.
            let _ = thread
                .send(Box::new(move || drop(reply.send((Worker::advance(&mut worker, pause), worker)))));
            result
        };
        let results = Vec::from_iter(workers.drain(1..).zip(&self.others).map(hand_over));
        let mut outcomes = vec![workers[0].advance(pause)];
        for result in results {
            let (outcome, worker) = result.recv().context("a driver thread crashed")?;
            workers.push(worker);
            outcomes.push(outcome);
        }
        Ok(all_are_done(outcomes))
    }
}

/// The error is the one that came first.
pub(super) fn all_are_done(outcomes: Vec<Result<bool, Abort>>) -> Result<bool, Abort> {
    let are_done = outcomes.iter().all(|outcome| matches!(outcome, Ok(true)));
    let aborts = outcomes.into_iter().filter_map(Result::err);
    aborts.min_by_key(|abort| matches!(abort.fault, Fault::Elsewhere)).map_or(Ok(are_done), Err)
}

/// How many of `clients` each of `threads` serves.
pub fn shares(clients: usize, threads: usize) -> impl Iterator<Item = usize> {
    (0..threads).map(move |thread| clients / threads + usize::from(thread < clients % threads))
}
