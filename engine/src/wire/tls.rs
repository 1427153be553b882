//! TLS as libpq's ssl parameters describe it.

use super::Error;
use super::certificate::Verifier;
use crate::bad_input;
use crate::conninfo::{Conninfo, home_file};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, version};
use std::fs::File;
use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    pub fn of(conninfo: &Conninfo) -> Result<Self> {
        use Mode::*;
        let choices = [
            ("prefer", Prefer),
            ("disable", Disable),
            ("allow", Allow),
            ("require", Require),
            ("verify-ca", VerifyCa),
            ("verify-full", VerifyFull),
        ];
        match (conninfo.choice("sslmode", &choices)?, conninfo.get("sslrootcert")) {
            (mode, Some("system")) if mode == VerifyFull || conninfo.get("sslmode").is_none() => {
                Ok(VerifyFull)
            }
            (_, Some("system")) => Err(bad_input!("sslrootcert=system needs sslmode=verify-full")),
            (mode, _) => Ok(mode),
        }
    }

    /// Whether each attempt over TCP is encrypted, in the order in which to make them.
    pub fn attempts(self) -> &'static [bool] {
        match self {
            Mode::Disable => &[false],
            Mode::Allow => &[false, true],
            Mode::Prefer => &[true, false],
            _ => &[true],
        }
    }
}

#[derive(Debug)]
pub(super) struct Tls {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    /// The handshake starts without asking first, which takes PostgreSQL 17.
    pub direct: bool,
}

impl Tls {
    pub fn new(conninfo: &Conninfo, mode: Mode, host: &str, address: IpAddr) -> Result<Self> {
        let direct = conninfo.choice("sslnegotiation", &[("postgres", false), ("direct", true)])?;
        if direct && mode < Mode::Require {
            return Err(bad_input!("sslnegotiation=direct needs sslmode=require or stronger"));
        }
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier::new(
            roots(conninfo, mode)?,
            revocation_lists(conninfo)?,
            (mode == Mode::VerifyFull).then(|| host.to_owned()),
            provider.signature_verification_algorithms,
        );
        let mut minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let oldest = conninfo.choice("ssl_min_protocol_version", &minors)?;
        minors.reverse();
        let minors = oldest..=conninfo.choice("ssl_max_protocol_version", &minors)?;
        let versions = [(2, &version::TLS12), (3, &version::TLS13)];
        let versions: Vec<_> = versions
            .iter()
            .filter(|(minor, _)| minors.contains(minor))
            .map(|(_, version)| *version)
            .collect();
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(|_| bad_input!("the range of TLS versions must include TLSv1.2 or TLSv1.3"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity(conninfo, &provider)? {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = conninfo.choice("sslsni", &[("1", true), ("0", false)])?;
        // As with libpq, every connection pays for a whole handshake.
        config.resumption = Resumption::disabled();
        let name = ServerName::try_from(host.to_owned()).unwrap_or(address.into());
        Ok(Tls { config: Arc::new(config), name, direct })
    }

    pub fn session(&self) -> Result<ClientConnection, Error> {
        Ok(ClientConnection::new(self.config.clone(), self.name.clone())?)
    }
}

/// The file that `keyword` names, or the one in ~/.postgresql, if it exists.
fn file(conninfo: &Conninfo, keyword: &str, usual: &str) -> Option<PathBuf> {
    let path =
        conninfo.get(keyword).map(PathBuf::from).or_else(|| home_file(&format!(".postgresql/{usual}")));
    path.filter(|path| path.exists())
}

fn pem_items<T: PemObject>(path: &Path, what: &str) -> Result<Vec<T>> {
    let unreadable = |reason: String| bad_input!("cannot read {what} from {}: {reason}", path.display());
    let bytes = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    // The parser's own message would quote a line, which may be one of a private key.
    let items = T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<T>, _>>().ok();
    items.filter(|items| !items.is_empty()).ok_or_else(|| unreadable("it holds none in PEM form".into()))
}

/// As in libpq, roots that exist are used in any mode.
fn roots(conninfo: &Conninfo, mode: Mode) -> Result<Option<Vec<CertificateDer<'static>>>> {
    match (conninfo.get("sslrootcert"), file(conninfo, "sslrootcert", "root.crt")) {
        (Some("system"), _) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        (_, Some(path)) => pem_items(&path, "root certificates").map(Some),
        (given, None) if mode >= Mode::VerifyCa => Err(bad_input!(
            "the root certificate file {} does not exist\n\
             hint: name one in sslrootcert, use sslrootcert=system, or use sslmode=require to verify nothing",
            given.unwrap_or("~/.postgresql/root.crt")
        )),
        _ => Ok(None),
    }
}

/// In PEM form. The file has no name, so nothing is left of it however we end.
pub(super) fn system_roots_in_a_file() -> Result<File> {
    let mut file = tempfile::tempfile()?;
    for root in rustls_native_certs::load_native_certs().certs {
        let lines = Vec::from_iter(root.chunks(48).map(|line| BASE64_STANDARD.encode(line))).join("\n");
        writeln!(file, "-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----")?;
    }
    Ok(file)
}

fn revocation_lists(conninfo: &Conninfo) -> Result<Vec<CertificateRevocationListDer<'static>>> {
    if conninfo.get("sslcrldir").is_some() {
        return Err(bad_input!(
            "sslcrldir is not supported\nhint: join its files into one, and name that in sslcrl"
        ));
    }
    file(conninfo, "sslcrl", "root.crl").map_or(Ok(Vec::new()), |path| pem_items(&path, "revocation lists"))
}

fn identity(conninfo: &Conninfo, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let wanted = conninfo.choice("sslcertmode", &[("allow", true), ("disable", false)])?;
    let Some(certificate) = file(conninfo, "sslcert", "postgresql.crt").filter(|_| wanted) else {
        return Ok(None);
    };
    let key = file(conninfo, "sslkey", "postgresql.key")
        .ok_or_else(|| bad_input!("{} has no key\nhint: name its file in sslkey", certificate.display()))?;
    let private = pem_items::<PrivateKeyDer>(&key, "an unencrypted private key")?.swap_remove(0);
    let private = (provider.key_provider.load_private_key(private))
        .map_err(|error| bad_input!("cannot use the key in {}: {error}", key.display()))?;
    Ok(Some(CertifiedKey::new(pem_items(&certificate, "a certificate")?, private)))
}
