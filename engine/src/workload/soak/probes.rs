//! Three threads that look at a soaking server, each of which may be held up by what it looks for.
//!
//! Nobody waits long for them. One that is stuck ends with the server, or when the lock is released.

use super::surveyor::Surveyor;
use crate::driver::ContinuousLoad;
use crate::experiment::soak::Soak;
use crate::host::clock::{SideClock, SideTime};
use crate::measure::RunningSide;
use crate::observe::locks::LockMonitor;
use crate::store::{Blockage, SoakRecord, Stall, Victim, Worst};
use crate::wire::{Connection, Target};
use anyhow::Result;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const BETWEEN_KNOCKS: Duration = Duration::from_millis(400);
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// A lock that lasts is seen by then, and the session keeps all that it needs in its caches.
const MOST_TIME_WITHOUT_LOCKS: f64 = 1.0;
const BETWEEN_SURVEYS: Duration = Duration::from_millis(500);
/// Surveys take at most one part in this many of the time.
const TIME_PER_SURVEY: u32 = 50;
/// Giving up and trying again would pile up backends behind the lock.
const PATIENCE_FOR_CONNECTING: Duration = Duration::from_secs(3600);
const PATIENCE_AT_THE_END: Duration = Duration::from_secs(3);
/// What any query on a table reads, the first time on its connection.
const CATALOGS_OF_A_QUERY: [&str; 6] =
    ["pg_class", "pg_attribute", "pg_attrdef", "pg_index", "pg_type", "pg_constraint"];

/// What the sampler and the probes share.
pub struct Journal {
    clock: SideClock,
    began: SideTime,
    pub load: ContinuousLoad,
    record: Mutex<SoakRecord>,
    /// The new connection that is being tried: since when, and what it was seen to wait for.
    knock: Mutex<Option<(f64, Option<Blockage>)>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Journal {
    pub fn begin(record: SoakRecord, load: ContinuousLoad, clock: &SideClock) -> Arc<Self> {
        Arc::new(Journal {
            clock: clock.clone(),
            began: clock.now(),
            load,
            record: record.into(),
            knock: None.into(),
        })
    }

    pub fn elapsed(&self) -> Duration {
        self.clock.now() - self.began
    }

    pub fn seconds(&self) -> f64 {
        self.elapsed().as_secs_f64()
    }

    pub fn lock(&self) -> MutexGuard<'_, SoakRecord> {
        locked(&self.record)
    }
}

#[derive(Clone)]
struct Probe {
    journal: Arc<Journal>,
    stall_seconds: f64,
}

/// It gets the channel whose closing tells it to stop.
type Work = Box<dyn FnOnce(&Probe, &Receiver<()>) + Send>;

pub struct Probes {
    probe: Probe,
    stops: Vec<Sender<()>>,
    /// Each thread holds a sender, and sends nothing.
    have_ended: Receiver<()>,
}

/// Returns whether to go on.
fn rest(stop: &Receiver<()>, time: Duration) -> bool {
    stop.recv_timeout(time) == Err(RecvTimeoutError::Timeout)
}

/// The probes' connections. Making them takes time, so it comes before the clock starts.
pub struct ProbeConnections {
    target: Target,
    monitor: LockMonitor,
    surveyor: Surveyor,
}

impl ProbeConnections {
    /// Puts the state before the load into `record`.
    pub fn open(side: &RunningSide, backends: &[i32], record: &mut SoakRecord) -> Result<Self> {
        let mut surveyor = Surveyor::new(side)?;
        surveyor.survey()?.note(0.0, record);
        // On someone else's server, we stay in the database that we were given.
        let elsewhere =
            side.server.as_ref().map(|server| server.server.administer("postgres")).transpose()?;
        let monitor = LockMonitor::new(side.administer()?, elsewhere, side.version(), backends.to_vec())?;
        Ok(ProbeConnections { target: side.target()?, monitor, surveyor })
    }
}

impl Probes {
    pub fn start(connections: ProbeConnections, soak: Soak, journal: &Arc<Journal>) -> Result<Self> {
        let ProbeConnections { target, monitor, surveyor } = connections;
        let probe = Probe { journal: journal.clone(), stall_seconds: soak.stall_time.as_secs_f64() };
        let ((running, have_ended), mut stops) = (mpsc::channel(), Vec::new());
        let works: [Work; 3] = [
            Box::new(move |probe, stop| probe.keep_knocking(&target, stop)),
            Box::new(move |probe, stop| probe.keep_looking(monitor, stop)),
            Box::new(move |probe, stop| probe.keep_surveying(surveyor, stop)),
        ];
        for work in works {
            let ((stop, stopped), probe, running) = (mpsc::channel(), probe.clone(), running.clone());
            stops.push(stop);
            std::thread::Builder::new().name("probe".into()).spawn(move || {
                work(&probe, &stopped);
                drop(running);
            })?;
        }
        Ok(Probes { probe, stops, have_ended })
    }

    pub fn finish(self) {
        drop(self.stops);
        let _ = self.have_ended.recv_timeout(PATIENCE_AT_THE_END);
        self.probe.end_knock();
    }
}

impl Probe {
    fn note_wait(&self, start: f64, victim: Victim, blockage: Option<Blockage>) {
        let end = self.journal.seconds();
        if end - start >= self.stall_seconds {
            self.journal.lock().note_stall(Stall { start, end, held_up: [victim].into(), blockage });
        }
    }

    fn keep_knocking(&self, target: &Target, stop: &Receiver<()>) {
        // One at a time, so that we hold no lock while waiting for another.
        let read = |mut session: Connection| {
            CATALOGS_OF_A_QUERY.iter().try_for_each(|name| {
                session.query(&format!("SELECT 1 FROM pg_catalog.{name} LIMIT 0")).map(drop)
            })
        };
        while rest(stop, BETWEEN_KNOCKS) {
            *locked(&self.journal.knock) = Some((self.journal.seconds(), None));
            // A refusal is an answer too.
            let _ = target.connect_within(PATIENCE_FOR_CONNECTING).and_then(read);
            self.end_knock();
        }
    }

    fn end_knock(&self) {
        let Some((start, blockage)) = locked(&self.journal.knock).take() else { return };
        let now = self.journal.seconds();
        self.journal.lock().probes.push(now, Worst(((now - start) * 1e6).round() / 1e6));
        self.note_wait(start, Victim::NewConnections, blockage);
    }

    /// On a connection that stays open. It also finds the locks behind the others' waits.
    fn keep_looking(&self, mut monitor: LockMonitor, stop: &Receiver<()>) {
        let (mut operations, mut looked) = (0, 0.0);
        // Since when no operation has ended while a client waited for a lock.
        let mut blocked: Option<(f64, Blockage)> = None;
        while rest(stop, BETWEEN_LOOKS) {
            let (start, has_moved) = (self.journal.seconds(), self.journal.load.operations() > operations);
            operations = self.journal.load.operations();
            let knock = locked(&self.journal.knock)
                .as_ref()
                .map(|(since, _)| *since)
                .filter(|since| start - since > 0.05);
            let answer = match knock.is_some() || !has_moved || start - looked >= MOST_TIME_WITHOUT_LOCKS {
                true => monitor.look().map(Some),
                false => monitor.session().query("SELECT 1").map(|_| None).map_err(Into::into),
            };
            self.note_wait(start, Victim::OpenConnections, None);
            let Ok(locks) = answer else { break };
            looked = if locks.is_some() { start } else { looked };

            let on_a_catalog =
                locks.as_ref().filter(|_| knock.is_some()).and_then(|locks| monitor.on_a_catalog(locks));
            if let Some((_, seen)) =
                locked(&self.journal.knock).as_mut().filter(|(since, _)| Some(*since) == knock)
            {
                *seen = seen.take().or(on_a_catalog);
            }
            match locks.filter(|_| !has_moved).and_then(|locks| monitor.of_the_clients(&locks)) {
                Some(blockage) => blocked = blocked.or(Some((start, blockage))),
                None => blocked
                    .take()
                    .into_iter()
                    .for_each(|(since, by)| self.note_wait(since, Victim::Workload, Some(by))),
            }
        }
        blocked.into_iter().for_each(|(since, by)| self.note_wait(since, Victim::Workload, Some(by)));
    }

    fn keep_surveying(&self, mut surveyor: Surveyor, stop: &Receiver<()>) {
        let (mut pause, mut goes_on) = (BETWEEN_SURVEYS, true);
        while goes_on {
            goes_on = rest(stop, pause);
            let began = Instant::now();
            // One that meets a lock is left out.
            if let Ok(survey) = surveyor.survey() {
                survey.note(self.journal.seconds(), &mut self.journal.lock());
                let kept_apart = Duration::from_secs_f64(self.journal.lock().checkpoints.step / 2.0);
                pause = (began.elapsed() * TIME_PER_SURVEY)
                    .clamp(BETWEEN_SURVEYS, BETWEEN_SURVEYS * 20)
                    .max(kept_apart);
            }
        }
    }
}
