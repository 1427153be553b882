//! One server, with everything needed to log in.

use super::policy::Policy;
use crate::conninfo::Password;
use crate::wire::Address;
use crate::wire::route::Route;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Target {
    pub(super) route: Arc<Route>,
    pub user: String,
    pub database: String,
    pub(super) password: Option<Password>,
    pub(super) policy: Policy,
    pub(super) connect_timeout: Duration,
    /// What the startup packet holds besides the role, the database and the settings.
    pub(super) parameters: Vec<(String, String)>,
    pub pooling: Pooling,
    /// For this session alone. A transaction pooler has no sessions, so there must be none.
    pub settings: Vec<(String, String)>,
}

pub const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

impl Target {
    /// Without TLS.
    pub fn plain(address: Address, user: &str, database: &str, password: Password) -> Self {
        Target {
            route: Arc::new(Route { address, tls: None, peer: None }),
            user: user.to_owned(),
            database: database.to_owned(),
            password: Some(password),
            policy: Policy::default(),
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
            parameters: vec![("application_name".into(), "pgversus".into())],
            pooling: Pooling::None,
            settings: Vec::new(),
        }
    }

    pub fn address(&self) -> &Address {
        &self.route.address
    }

    pub fn is_encrypted(&self) -> bool {
        self.route.tls.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    None,
    /// A backend is ours until we leave, and then serves someone else.
    Session,
    /// A backend is ours for one transaction. Anything set for the session would reach other people.
    Transaction {
        keeps_prepared_statements: bool,
    },
    /// The same, and it allows no transaction of several statements.
    Statement,
}

impl Pooling {
    pub fn shares_sessions(self) -> bool {
        matches!(self, Pooling::Transaction { .. } | Pooling::Statement)
    }

    pub fn require_prepared_statements(self) -> anyhow::Result<()> {
        match self {
            Pooling::Transaction { keeps_prepared_statements: false } | Pooling::Statement => {
                Err(crate::bad_input!(
                    "the pooler shares its connections and does not keep track of prepared statements\n\
                 hint: pass -M extended or -M simple; PgBouncer has max_prepared_statements from 1.21"
                ))
            }
            _ => Ok(()),
        }
    }
}
