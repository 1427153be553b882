//! Proving who we are: a clear password, MD5, or SCRAM with channel binding where TLS allows it.

use super::policy::{Binding, CLEAR_PASSWORD, MD5, OK, SASL, SASL_CONTINUE, SASL_FINAL};
use super::target::Target;
use super::{Connection, Error, certificate};
use anyhow::Result;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;

enum AuthenticationState {
    Unasked,
    /// The server has yet to prove that it knows the password too.
    Scram(Box<ScramSha256>),
    Answered,
    Done,
}

pub(super) struct Exchange<'a> {
    target: &'a Target,
    stage: AuthenticationState,
}

impl<'a> Exchange<'a> {
    pub fn new(target: &'a Target) -> Self {
        Exchange { target, stage: AuthenticationState::Unasked }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, AuthenticationState::Done)
    }

    pub fn answer(&mut self, request: i32, data: &[u8], connection: &mut Connection) -> Result<(), Error> {
        match (request, &mut self.stage) {
            (_, AuthenticationState::Unasked) => self.stage = self.open(request, data, connection)?,
            (SASL_CONTINUE, AuthenticationState::Scram(scram)) => {
                scram.update(data)?;
                frontend::sasl_response(scram.message(), &mut connection.outgoing)?;
            }
            (SASL_FINAL, AuthenticationState::Scram(scram)) => {
                scram.finish(data)?;
                self.stage = AuthenticationState::Answered;
            }
            (OK, AuthenticationState::Answered) => self.stage = AuthenticationState::Done,
            _ => {
                return Err(Error::Protocol(format!(
                    "the server sent authentication request {request} out of turn"
                )));
            }
        }
        Ok(())
    }

    fn open(
        &self,
        request: i32,
        data: &[u8],
        connection: &mut Connection,
    ) -> Result<AuthenticationState, Error> {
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
            (OK, _) => return Ok(AuthenticationState::Done),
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
                return Ok(AuthenticationState::Scram(Box::new(scram)));
            }
            _ => {
                return Err(Error::Protocol(
                    "the server asks for Kerberos, SSPI or OAuth; pgversus has passwords and certificates"
                        .into(),
                ));
            }
        }
        Ok(AuthenticationState::Answered)
    }
}
