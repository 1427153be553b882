//! Proving who we are: a clear password, MD5, or SCRAM with channel binding where TLS allows it.

use super::{Connection, Error, Target, certificate};
use crate::bad_input;
use crate::conninfo::Conninfo;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;

const OK: i32 = 0;
const CLEAR_PASSWORD: i32 = 3;
const MD5: i32 = 5;
const SASL: i32 = 10;
const SASL_CONTINUE: i32 = 11;
const SASL_FINAL: i32 = 12;

/// The names that require_auth has for the requests which open an exchange.
const METHODS: [(&str, i32); 7] = [
    ("none", OK),
    ("password", CLEAR_PASSWORD),
    ("md5", MD5),
    ("scram-sha-256", SASL),
    ("gss", 7),
    ("sspi", 9),
    ("oauth", -1),
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Binding {
    #[default]
    Prefer,
    Disable,
    Require,
}

/// What the user lets a server ask for.
#[derive(Clone, Debug, Default)]
pub(super) struct Policy {
    binding: Binding,
    forbidden: Vec<i32>,
}

impl Policy {
    pub fn of(conninfo: &Conninfo) -> anyhow::Result<Self> {
        let choices =
            [("prefer", Binding::Prefer), ("disable", Binding::Disable), ("require", Binding::Require)];
        let binding = conninfo.choice("channel_binding", &choices)?;
        let listed: Vec<&str> =
            conninfo.get("require_auth").map_or(Vec::new(), |list| list.split(',').collect());
        let negated = listed.iter().all(|name| name.starts_with('!'));
        let names: Vec<&str> = listed.iter().map(|name| &name[usize::from(negated)..]).collect();
        if !names.iter().all(|name| METHODS.iter().any(|(known, _)| known == name)) {
            return Err(bad_input!(
                "require_auth takes none, password, md5 and scram-sha-256, either all with a ! or all without"
            ));
        }
        let forbidden = METHODS.iter().filter(|(name, _)| names.contains(name) == negated);
        Ok(Policy { binding, forbidden: forbidden.map(|(_, request)| *request).collect() })
    }
}

enum Stage {
    Unasked,
    /// The server has yet to prove that it knows the password too.
    Scram(Box<ScramSha256>),
    Answered,
    Done,
}

pub(super) struct Exchange<'a> {
    target: &'a Target,
    stage: Stage,
}

impl<'a> Exchange<'a> {
    pub fn new(target: &'a Target) -> Self {
        Exchange { target, stage: Stage::Unasked }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    pub fn answer(&mut self, request: i32, data: &[u8], connection: &mut Connection) -> Result<(), Error> {
        match (request, &mut self.stage) {
            (_, Stage::Unasked) => self.stage = self.open(request, data, connection)?,
            (SASL_CONTINUE, Stage::Scram(scram)) => {
                scram.update(data)?;
                frontend::sasl_response(scram.message(), &mut connection.outgoing)?;
            }
            (SASL_FINAL, Stage::Scram(scram)) => {
                scram.finish(data)?;
                self.stage = Stage::Answered;
            }
            (OK, Stage::Answered) => self.stage = Stage::Done,
            _ => {
                return Err(Error::Protocol(format!(
                    "the server sent authentication request {request} out of turn"
                )));
            }
        }
        Ok(())
    }

    fn open(&self, request: i32, data: &[u8], connection: &mut Connection) -> Result<Stage, Error> {
        let policy = &self.target.policy;
        let offers = |name: &str| {
            request == SASL && data.split(|byte| *byte == 0).any(|offer| offer == name.as_bytes())
        };
        let hash = (connection.tls().and_then(|session| session.peer_certificates()?.first()))
            .filter(|_| policy.binding != Binding::Disable)
            .and_then(certificate::end_point_hash);
        if policy.forbidden.contains(&request) {
            return Err(Error::Protocol(
                "the server's way of authenticating is ruled out by require_auth".into(),
            ));
        }
        if policy.binding == Binding::Require && !(hash.is_some() && offers(SCRAM_SHA_256_PLUS)) {
            return Err(Error::Protocol("channel_binding=require needs TLS and a SCRAM password".into()));
        }
        let password = || {
            self.target
                .password
                .as_ref()
                .map(|password| password.expose().as_bytes())
                .ok_or(Error::NoPassword)
        };
        let out = &mut connection.outgoing;
        match (request, data.try_into()) {
            (OK, _) => return Ok(Stage::Done),
            (CLEAR_PASSWORD, _) => frontend::password_message(password()?, out)?,
            (MD5, Ok(salt)) => {
                frontend::password_message(
                    md5_hash(self.target.user.as_bytes(), password()?, salt).as_bytes(),
                    out,
                )?;
            }
            (SASL, _) if offers(SCRAM_SHA_256) || offers(SCRAM_SHA_256_PLUS) => {
                let (mechanism, binding) = match hash {
                    Some(hash) if offers(SCRAM_SHA_256_PLUS) => {
                        (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                    }
                    Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                    None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                let scram = ScramSha256::new(password()?, binding);
                frontend::sasl_initial_response(mechanism, scram.message(), out)?;
                return Ok(Stage::Scram(Box::new(scram)));
            }
            _ => {
                return Err(Error::Protocol(
                    "the server asks for Kerberos, SSPI or OAuth; pgversus has passwords and certificates"
                        .into(),
                ));
            }
        }
        Ok(Stage::Answered)
    }
}
