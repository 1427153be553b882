//! Judges a server's certificate as libpq would.
//!
//! rustls follows the web's rules. PostgreSQL's manual has people make certificates that break them:
//! of version 1, or marked as an authority, and with the host in the common name.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};
use std::net::IpAddr;
use x509_parser::oid_registry as oid;
use x509_parser::prelude::{CertificateRevocationList, FromDer, GeneralName, X509Certificate, X509Version};

const LONGEST_CHAIN: usize = 8;

#[derive(Debug)]
pub(super) struct Verifier {
    /// None takes any certificate.
    roots: Option<Vec<CertificateDer<'static>>>,
    revocations: Vec<CertificateRevocationListDer<'static>>,
    /// None takes a certificate for any host.
    host: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse<'a>(der: &'a CertificateDer) -> Result<X509Certificate<'a>, Error> {
    X509Certificate::from_der(der)
        .map(|(_, certificate)| certificate)
        .map_err(|_| CertificateError::BadEncoding.into())
}

impl Verifier {
    pub fn new(
        roots: Option<Vec<CertificateDer<'static>>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
        host: Option<String>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        Verifier { roots, revocations, host, algorithms }
    }

    fn verify_chain(
        &self,
        leaf: &CertificateDer,
        others: &[CertificateDer],
        roots: &[CertificateDer<'static>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = parse(leaf)?;
        let intermediates: Vec<_> = others.iter().map(parse).collect::<Result<_, _>>()?;
        for list in &self.revocations {
            let (_, list) =
                CertificateRevocationList::from_der(list).map_err(|_| CertificateError::BadEncoding)?;
            for certificate in
                intermediates.iter().chain([&parsed]).filter(|one| one.issuer() == list.issuer())
            {
                if list
                    .iter_revoked_certificates()
                    .any(|revoked| revoked.raw_serial() == certificate.raw_serial())
                {
                    return Err(CertificateError::Revoked.into());
                }
            }
        }
        if parsed.version() == X509Version::V1 || parsed.is_ca() {
            let roots: Vec<_> = roots.iter().flat_map(parse).collect();
            return verify_unusual_chain(&parsed, &intermediates, &roots);
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let leaf = ParsedCertificate::try_from(leaf)?;
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &store,
            others,
            now,
            self.algorithms.all,
        )
    }
}

/// For the two kinds of leaf that rustls will not look at. An issuer with name constraints is not
/// followed, since they would go unchecked.
fn verify_unusual_chain(
    leaf: &X509Certificate,
    intermediates: &[X509Certificate],
    roots: &[X509Certificate],
) -> Result<(), Error> {
    if !leaf.validity().is_valid() {
        return Err(CertificateError::Expired.into());
    }
    if !leaf.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.server_auth)) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    let mut subject = leaf;
    for depth in 0..LONGEST_CHAIN as u32 {
        let signed = |issuer: &X509Certificate| {
            issuer.subject() == subject.issuer()
                && issuer.validity().is_valid()
                && issuer.name_constraints().is_ok_and(|constraints| constraints.is_none())
                && subject.verify_signature(Some(issuer.public_key())).is_ok()
        };
        let may_sign = |issuer: &X509Certificate| {
            let constraints = issuer.basic_constraints().ok().flatten();
            constraints.is_some_and(|found| {
                found.value.ca && found.value.path_len_constraint.is_none_or(|most| depth <= most)
            })
        };
        if roots.iter().any(|root| signed(root) && (may_sign(root) || root.version() == X509Version::V1)) {
            return Ok(());
        }
        let issuer = intermediates.iter().find(|issuer| signed(issuer) && may_sign(issuer));
        subject = issuer.ok_or(CertificateError::UnknownIssuer)?;
    }
    Err(CertificateError::UnknownIssuer.into())
}

/// The common name counts only if no alternative name is of the host's kind.
fn verify_name(certificate: &X509Certificate, host: &str) -> Result<(), Error> {
    let address = host.parse::<IpAddr>().ok();
    let (mut names, mut has_the_hosts_kind) = (Vec::new(), false);
    let alternatives = certificate.subject_alternative_name().map_err(|_| CertificateError::BadEncoding)?;
    for name in alternatives.iter().flat_map(|extension| &extension.value.general_names) {
        match name {
            GeneralName::DNSName(name) => names.push((*name).to_owned()),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
                names.extend(
                    v4.or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from)).map(|found| found.to_string()),
                );
            }
            _ => continue,
        }
        has_the_hosts_kind |= matches!(name, GeneralName::IPAddress(_)) == address.is_some();
    }
    if !has_the_hosts_kind {
        let common = certificate.subject().iter_common_name().next();
        names.extend(common.and_then(|name| name.as_str().ok()).map(str::to_owned));
    }
    let host = address.map_or(host.to_owned(), |address| address.to_string());
    let covers = |name: &String| match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => name.eq_ignore_ascii_case(&host),
    };
    match names.iter().any(covers) {
        true => Ok(()),
        false => Err(Error::General(format!("the server's certificate is for {names:?}, not for {host}"))),
    }
}

/// What SCRAM binds a login to (RFC 5929). None for a signature that names no hash.
pub(super) fn end_point_hash(der: &CertificateDer) -> Option<Vec<u8>> {
    let algorithm = parse(der).ok()?.signature_algorithm.algorithm;
    let is = |known: &[x509_parser::der_parser::Oid]| known.contains(&algorithm);
    if is(&[oid::OID_PKCS1_SHA1WITHRSA, oid::OID_PKCS1_SHA256WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA256]) {
        Some(Sha256::digest(der).to_vec())
    } else if is(&[oid::OID_PKCS1_SHA384WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA384]) {
        Some(Sha384::digest(der).to_vec())
    } else {
        is(&[oid::OID_PKCS1_SHA512WITHRSA, oid::OID_SIG_ECDSA_WITH_SHA512])
            .then(|| Sha512::digest(der).to_vec())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        others: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            self.verify_chain(leaf, others, roots, now)?;
        }
        if let Some(host) = &self.host {
            verify_name(&parse(leaf)?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let leaf = parse(leaf)?;
        let key = &leaf.public_key().subject_public_key.data;
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| algorithms.iter());
        match algorithms.any(|algorithm| algorithm.verify_signature(key, message, signed.signature()).is_ok())
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(leaf)?.public_key().raw.to_vec().into();
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
