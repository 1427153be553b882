//! From a connection string to one server that lets us in.
//!
//! libpq chooses among hosts, addresses and encryption anew for every connection. We choose once, so
//! that all clients of a measurement reach the same server in the same way.

use super::policy::Policy;
use super::route::Route;
use super::target::{DEFAULT_CONNECT_TIMEOUT, Pooling, Target};
use super::tls::{self, Mode, Tls};
use super::{Address, Connection, Error};
use crate::bad_input;
use crate::conninfo::{Conninfo, Password, password_from_file};
use crate::host::interrupt;
use anyhow::Result;
use std::fs::File;
use std::io::IsTerminal;
use std::net::{IpAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_PORT: u16 = 5432;
/// Where packaged servers put their socket, and where those built from source do.
const DEFAULT_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// Each value of target_session_attrs, with the conditions to try all hosts for in turn.
const SESSION_KINDS: [(&str, &[&str]); 6] = [
    ("any", &[""]),
    ("read-write", &["current_setting('transaction_read_only') = 'off'"]),
    ("read-only", &["current_setting('transaction_read_only') = 'on'"]),
    ("primary", &["NOT pg_is_in_recovery()"]),
    ("standby", &["pg_is_in_recovery()"]),
    ("prefer-standby", &["pg_is_in_recovery()", ""]),
];

pub struct Located {
    pub target: Target,
    /// Names the same server to libpq, with the password that worked.
    pub conninfo: Conninfo,
    /// What `conninfo` names in place of sslrootcert=system.
    _roots: Option<File>,
}

struct Host {
    name: String,
    address: Option<IpAddr>,
    port: u16,
}

/// Asks on the terminal for a password that the server wants and nothing gives.
pub fn locate(given: &Conninfo) -> Result<(Located, Connection)> {
    let conninfo = given.completed()?;
    conninfo.choice("gssencmode", &[("prefer", ()), ("disable", ())])?;
    let (mode, hosts) = (Mode::of(&conninfo)?, hosts(&conninfo)?);
    let mut failures = Vec::new();
    for condition in conninfo.choice("target_session_attrs", &SESSION_KINDS)? {
        for host in &hosts {
            let addresses = host.addresses().unwrap_or_else(|error| {
                failures.push(format!("{}: {error}", host.name));
                Vec::new()
            });
            for address in addresses {
                match try_address(&conninfo, mode, host, &address)? {
                    Ok((located, mut connection)) => {
                        if condition.is_empty()
                            || connection.query_row(&format!("SELECT ({condition})::text"))?.get(0)?
                        {
                            return Ok((located, connection));
                        }
                        failures.push(format!("{address}: it is not what target_session_attrs asks for"));
                    }
                    Err(reason) => failures.push(format!("{address}: {reason}")),
                }
                interrupt::check()?;
            }
        }
    }
    Err(bad_input!("cannot connect to {}", failures.join("\nnor to ")))
}

fn hosts(conninfo: &Conninfo) -> Result<Vec<Host>> {
    let list =
        |keyword| conninfo.get(keyword).map_or(Vec::new(), |list| list.split(',').map(str::trim).collect());
    let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(addresses.len()).max(1);
    let fits = |list: &[&str]| list.is_empty() || list.len() == count;
    if !(fits(&names) && fits(&addresses) && (fits(&ports) || ports.len() == 1)) {
        return Err(bad_input!("the lists of hosts, addresses and ports differ in length"));
    }
    let host = |index: usize| {
        let address =
            addresses.get(index).filter(|address| !address.is_empty()).map(|address| address.parse());
        Ok(Host {
            name: names.get(index).copied().unwrap_or_default().to_owned(),
            address: address.transpose().map_err(|_| bad_input!("hostaddr is not an IP address"))?,
            port: ports
                .get(index)
                .or(ports.first())
                .and_then(|port| port.parse().ok())
                .unwrap_or(DEFAULT_PORT),
        })
    };
    (0..count).map(host).collect()
}

impl Host {
    fn addresses(&self) -> std::io::Result<Vec<Address>> {
        let socket =
            |folder: &str| Address::Socket(Path::new(folder).join(format!(".s.PGSQL.{}", self.port)));
        Ok(match (self.address, self.name.as_str()) {
            (Some(address), _) => vec![Address::Tcp((address, self.port).into())],
            (None, "") => DEFAULT_FOLDERS.map(socket).into(),
            (None, folder) if folder.starts_with(['/', '@']) => vec![socket(folder)],
            (None, name) => (name, self.port).to_socket_addrs()?.map(Address::Tcp).collect(),
        })
    }

    /// What the password file and a certificate call it.
    fn known_as(&self) -> String {
        match (self.name.as_str(), self.address) {
            ("", Some(address)) => address.to_string(),
            ("", None) => "localhost".to_owned(),
            (name, _) => name.to_owned(),
        }
    }
}

/// The outer error is a mistake in the parameters; the inner one is why this address would not do.
fn try_address(
    conninfo: &Conninfo,
    mode: Mode,
    host: &Host,
    address: &Address,
) -> Result<Result<(Located, Connection), String>> {
    let (password, origin) = password(conninfo, host)?.unzip();
    let mut target = target(conninfo, address, password)?;
    let mut reasons: Vec<String> = Vec::new();
    for &encrypted in if matches!(address, Address::Tcp(_)) { mode.attempts() } else { &[false] } {
        let tls = match address {
            Address::Tcp(address) if encrypted => {
                Some(Tls::new(conninfo, mode, &host.known_as(), address.ip())?)
            }
            _ => None,
        };
        let peer = conninfo.get("requirepeer").map(str::to_owned);
        target.route = Arc::new(Route { address: address.clone(), tls, peer });
        let mut outcome = target.connect();
        if matches!(outcome, Err(Error::NoPassword)) && std::io::stdin().is_terminal() {
            target.password =
                Some(Password::new(rpassword::prompt_password(format!("Password for {}: ", target.user))?));
            outcome = target.connect();
        }
        match outcome {
            Ok(connection) => return Ok(Ok((pin_down(conninfo, host, target)?, connection))),
            Err(Error::NoTls) if mode < Mode::Require => {}
            // Only a server that answered may answer otherwise with or without TLS.
            Err(error @ (Error::Io(_) | Error::Silent(_) | Error::NoPassword)) => {
                return Ok(Err(error.to_string()));
            }
            Err(Error::Server(error)) if error.is_a_failed_login() => {
                reasons.push(format!("{error}{}", origin.as_deref().unwrap_or_default()));
            }
            Err(error) => reasons.push(error.to_string()),
        }
    }
    reasons.dedup();
    Ok(Err(reasons.join("\n")))
}

/// With a hint to add if it is refused.
fn password(conninfo: &Conninfo, host: &Host) -> Result<Option<(Password, String)>> {
    let [user, database] = ["user", "dbname"].map(|keyword| conninfo.get(keyword).unwrap_or_default());
    let in_file = |name: &str| password_from_file(conninfo, [name, &host.port.to_string(), database, user]);
    let found = match conninfo.get("password") {
        Some(password) => return Ok(Some((Password::new(password), String::new()))),
        None if DEFAULT_FOLDERS.contains(&host.name.as_str()) => {
            in_file("localhost")?.or(in_file(&host.name)?)
        }
        None => in_file(&host.known_as())?,
    };
    Ok(found.map(|(password, origin)| (password, format!("\nhint: {origin}"))))
}

fn target(conninfo: &Conninfo, address: &Address, password: Option<Password>) -> Result<Target> {
    let [user, database] = ["user", "dbname"].map(|keyword| conninfo.get(keyword).unwrap_or_default());
    let connect_timeout = match conninfo.get("connect_timeout").map(|seconds| seconds.trim().parse::<i32>()) {
        None => DEFAULT_CONNECT_TIMEOUT,
        Some(Ok(seconds @ 1..)) => Duration::from_secs(seconds as u64),
        Some(Ok(_)) => Duration::from_secs(u32::MAX.into()),
        Some(Err(_)) => return Err(bad_input!("connect_timeout must be a whole number of seconds")),
    };
    let name = conninfo.get("application_name").or(conninfo.get("fallback_application_name"));
    let parameters = [("application_name", name.or(Some("pgversus"))), ("options", conninfo.get("options"))];
    Ok(Target {
        route: Arc::new(Route { address: address.clone(), tls: None, peer: None }),
        user: user.to_owned(),
        database: database.to_owned(),
        password,
        policy: Policy::of(conninfo)?,
        connect_timeout,
        parameters: parameters
            .iter()
            .filter_map(|(name, value)| Some(((*name).into(), (*value)?.into())))
            .collect(),
        pooling: Pooling::None,
        settings: Vec::new(),
    })
}

fn pin_down(conninfo: &Conninfo, host: &Host, target: Target) -> Result<Located> {
    let mut conninfo = conninfo.clone();
    let (name, address) = match target.address() {
        Address::Socket(path) => (path.parent().unwrap_or(path).display().to_string(), String::new()),
        Address::Tcp(address) => (host.known_as(), address.ip().to_string()),
    };
    conninfo.set("host", &name)?;
    conninfo.set("hostaddr", &address)?;
    conninfo.set("port", &host.port.to_string())?;
    conninfo.set("password", target.password.as_ref().map_or("", Password::expose))?;
    // We take these in any case of letters, and libpq does not.
    for keyword in ["sslmode", "sslnegotiation", "sslcertmode", "channel_binding", "target_session_attrs"] {
        conninfo.set(keyword, &conninfo.get(keyword).unwrap_or_default().to_ascii_lowercase())?;
    }
    // Otherwise libpq prefers Kerberos's encryption to TLS, and then checks no certificate.
    conninfo.set("gssencmode", "disable")?;
    if conninfo.get("connect_timeout").is_none() {
        conninfo.set("connect_timeout", &DEFAULT_CONNECT_TIMEOUT.as_secs().to_string())?;
    }
    let mut roots = None;
    if !target.is_encrypted() {
        for (keyword, value) in [("sslmode", "disable"), ("sslrootcert", ""), ("sslnegotiation", "")] {
            conninfo.set(keyword, value)?;
        }
    } else if conninfo.get("sslrootcert") == Some("system") {
        // Before 16 that is a file's name, and a fetched build has roots of its own.
        let file = roots.insert(tls::system_roots_in_a_file()?);
        conninfo.set("sslrootcert", &format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()))?;
        conninfo.set("sslmode", "verify-full")?;
    } else if Mode::of(&conninfo)? < Mode::Require {
        conninfo.set("sslmode", "require")?;
    }
    Ok(Located { target, conninfo, _roots: roots })
}
