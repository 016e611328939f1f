//! Whom a connection believes to be its server, where the system's authorities have no say.
//!
//! rustls follows the rules of the web. libpq takes more, and PostgreSQL's manual has its users
//! make such certificates: X.509 v1, self-signed, and with the host in the Common Name alone.

use std::sync::Arc;

use rustls::CertificateError::{self, NotValidForName, NotValidForNameContext};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

/// Without authorities, it checks only that the server has the key of the certificate that it
/// shows.
#[derive(Debug)]
pub struct Verifier {
    pub algorithms: WebPkiSupportedAlgorithms,
    pub authorities: Option<Authorities>,
}

#[derive(Debug)]
pub struct Authorities {
    roots: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
    checks_name: bool,
}

impl Authorities {
    pub fn new(
        roots: Vec<CertificateDer<'static>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
        checks_name: bool,
        provider: &Arc<CryptoProvider>,
    ) -> anyhow::Result<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone())
            .with_crls(revocations)
            .enforce_revocation_expiration()
            .build()?;
        Ok(Self { roots, chains, checks_name })
    }

    fn verify(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let is_own_root =
            |fields: &TbsCertificate| fields.issuer == fields.subject && self.roots.contains(own);
        // Either way, the name is the last thing to be checked.
        let verdict = match fields(own).filter(is_own_root) {
            Some(fields) => check_dates(&fields, now).and_then(|()| {
                let parsed = ParsedCertificate::try_from(own).or(Err(NotValidForName))?;
                verify_server_name(&parsed, name)
            }),
            None => self.chains.verify_server_cert(own, intermediates, name, &[], now).map(drop),
        };
        match verdict {
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if !self.checks_name || self.is_common_name(name, own, intermediates) =>
            {
                Ok(())
            }
            verdict => verdict,
        }
    }

    /// The Common Name counts if there is no other. Constraints on names have not been applied to
    /// it, so there must be none.
    fn is_common_name(
        &self,
        name: &ServerName<'_>,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> bool {
        let is_unconstrained = |signer| {
            fields(signer).is_some_and(|signer| matches!(signer.get::<NameConstraints>(), Ok(None)))
        };
        let Some(own) = fields(own) else { return false };
        let mut attributes = own.subject.0.iter().flat_map(|part| part.0.iter());
        let common = attributes.find(|attribute| attribute.oid == COMMON_NAME);
        matches!(own.get::<SubjectAltName>(), Ok(None))
            && self.roots.iter().chain(intermediates).all(is_unconstrained)
            && common.is_some_and(|common| covers(common.value.value(), name))
    }
}

/// A leading `*` stands for one label.
fn covers(pattern: &[u8], name: &ServerName<'_>) -> bool {
    match (pattern.strip_prefix(b"*."), name) {
        (Some(domain), ServerName::DnsName(name)) => name
            .as_ref()
            .split_once('.')
            .is_some_and(|(_, rest)| domain.eq_ignore_ascii_case(rest.as_bytes())),
        _ => pattern.eq_ignore_ascii_case(name.to_str().as_bytes()),
    }
}

fn fields(certificate: &CertificateDer<'_>) -> Option<TbsCertificate> {
    Certificate::from_der(certificate).ok().map(|certificate| certificate.tbs_certificate)
}

fn check_dates(
    TbsCertificate { validity, .. }: &TbsCertificate,
    now: UnixTime,
) -> Result<(), Error> {
    match now.as_secs() {
        now if now < validity.not_before.to_unix_duration().as_secs() => {
            Err(CertificateError::NotValidYet.into())
        }
        now if now > validity.not_after.to_unix_duration().as_secs() => {
            Err(CertificateError::Expired.into())
        }
        _ => Ok(()),
    }
}

/// Of X.509 v1 too, which webpki reads only as a trust anchor. Nothing is trusted for that.
pub fn public_key(
    certificate: &CertificateDer<'_>,
) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let anchor =
        webpki::anchor_from_trusted_cert(certificate).or(Err(CertificateError::BadEncoding))?;
    Ok(webpki::spki_for_anchor(&anchor))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(authorities) = &self.authorities {
            authorities.verify(own, intermediates, name, now)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    /// rustls has no form of this that takes a bare key.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key =
            webpki::RawPublicKeyEntity::try_from(&key).or(Err(CertificateError::BadEncoding))?;
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        of_scheme
            .flat_map(|(_, algorithms)| algorithms.iter())
            .any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
