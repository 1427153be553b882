//! Which CPUs the driver and the backends run on.

use super::running::{BusySide, Running};
use super::running_side::RunningSide;
use crate::experiment::Placement;
use crate::host::cpus::{Confinement, Cpus};
use anyhow::{Context, Result};
use nix::unistd::Pid;

/// Puts the calling thread, and the workloads' backends, where `placement` wants them.
pub fn apply<'a, 'b: 'a>(
    placement: &Placement,
    sides: impl IntoIterator<Item = (&'a RunningSide<'b>, &'a dyn Running)>,
) -> Result<Option<Confinement>> {
    let cpus = match placement {
        Placement::Unpinned => return Ok(None),
        Placement::Pinned { driver, .. } => driver.clone(),
        Placement::OneCore => {
            let core = Cpus::current()?;
            for (side, running) in sides {
                let Some(account) = side.account() else { continue };
                for backend in side.pids(running.busiest_backends()) {
                    core.confine_process(backend, &account)
                        .context("cannot pin a backend to a core\nhint: --cpus all pins nothing")?;
                }
            }
            core
        }
    };
    Ok(Some(cpus.confine_thread()?))
}

/// Moves every side's backends to the CPUs where those of `model` ran last, and leaves them free.
///
/// The scheduler keeps an arrangement of processes for many slices, and one arrangement can be 15 %
/// faster than another. This way it still chooses, but all sides share its luck.
pub(super) fn align(busy: &mut [BusySide], model: usize) {
    let places = Vec::from_iter(
        busy[model].side.pids(busy[model].running.backends()).into_iter().map(Cpus::last_used_by),
    );
    for (_, BusySide { running, side }) in busy.iter_mut().enumerate().filter(|(index, _)| *index != model) {
        let Some(account) = side.account() else { continue };
        for (connection, place) in running.connections().into_iter().zip(&places) {
            let backend = Pid::from_raw(connection.backend_pid());
            if let Some(place) = place
                && Cpus::last_used_by(backend).is_some_and(|own| own != *place)
                && let Ok(free) = Cpus::allowed_to(backend)
                && place.confine_process(backend, &account).is_ok()
            {
                // A sleeping process moves when it wakes. If it is gone, the next slice says why.
                let _ = connection.nudge();
                let _ = free.confine_process(backend, &account);
            }
        }
    }
}
