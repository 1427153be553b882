//! Which CPUs the driver and the backends run on.

use super::session::Session;
use crate::experiment::Placement;
use crate::host::account::Account;
use crate::host::cpus::{Confinement, Cpus};
use anyhow::{Context, Result};
use nix::unistd::Pid;

/// Puts the calling thread, and the sessions' backends, where `placement` wants them.
pub fn apply(placement: &Placement, sessions: &mut [Session]) -> Result<Option<Confinement>> {
    apply_to(
        placement,
        sessions.iter().filter_map(|session| Some((session.site.account()?, session.backends()))),
    )
}

/// Each group of `backends` comes with its owner.
pub fn apply_to(
    placement: &Placement,
    backends: impl IntoIterator<Item = (Account, Vec<Pid>)>,
) -> Result<Option<Confinement>> {
    let cpus = match placement {
        Placement::Unpinned => return Ok(None),
        Placement::Pinned { driver, .. } => driver.clone(),
        Placement::OneCore => {
            let core = Cpus::current()?;
            for (account, backends) in backends {
                for backend in backends {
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
pub fn align(sessions: &mut [Session], model: usize) {
    let places: Vec<_> = sessions[model].backends().into_iter().map(Cpus::last_used_by).collect();
    for (_, session) in sessions.iter_mut().enumerate().filter(|(index, _)| *index != model) {
        let Some(account) = session.site.account() else { continue };
        for (connection, place) in session.clients.connections().zip(&places) {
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
