//! The client's side of a TLS handshake.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::ClientConfig;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::verifier::{self, Authorities, Verifier};
use crate::store::address::{Mode, Security};

pub fn connector(security: &Security, mode: Mode) -> Result<MakeRustlsConnect> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier: Arc<dyn ServerCertVerifier> = match (&security.roots, mode) {
        (Some(file), _) => {
            let (roots, revocations) = (read_pem(file)?, security.revocations.as_deref());
            let revocations = revocations.map(read_pem).transpose()?.unwrap_or_default();
            let authorities =
                Authorities::new(roots, revocations, mode == Mode::VerifyFull, &provider)
                    .with_context(|| {
                        format!("cannot use the authorities in {}, or their sslcrl", file.display())
                    })?;
            Arc::new(Verifier { algorithms, authorities: Some(authorities) })
        }
        // The system's authorities sign for anyone, so the name is always checked.
        (None, Mode::VerifyCa | Mode::VerifyFull) => {
            Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?)
        }
        (None, _) => Arc::new(Verifier { algorithms, authorities: None }),
    };
    let config = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&security.versions)?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match &security.identity {
        Some((certificate, key)) => {
            let identity = SingleCertAndKey::from(identity(certificate, key, &provider)?);
            config.with_client_cert_resolver(Arc::new(identity))
        }
        None => config.with_no_client_auth(),
    };
    config.enable_sni = security.sends_name;
    Ok(MakeRustlsConnect::new(config))
}

/// At least one item.
fn read_pem<T: PemObject>(file: &Path) -> Result<Vec<T>> {
    let items: Result<Vec<_>, _> = T::pem_file_iter(file).and_then(Iterator::collect);
    let items = items.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(!items.is_empty(), "{} holds nothing of the right kind in PEM form", file.display());
    Ok(items)
}

fn identity(certificate: &Path, key: &Path, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let (chain, shown) = (read_pem(certificate)?, key.display());
    let metadata = fs::metadata(key).with_context(|| format!("cannot read the key {shown}"))?;
    // Root may share a key with a group.
    let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    ensure!(
        metadata.mode() & forbidden == 0,
        "the key {shown} is not used while others have access to it, which `chmod 600` ends"
    );
    let unusable = || {
        format!(
            "{shown} must be a key in PEM form without a passphrase, as `openssl pkey` writes it"
        )
    };
    let private = PrivateKeyDer::from_pem_file(key).with_context(unusable)?;
    let private = provider.key_provider.load_private_key(private).with_context(unusable)?;
    // rustls would compare the two itself, but it reads no X.509 v1.
    ensure!(
        private.public_key() == Some(verifier::public_key(&chain[0])?),
        "{shown} is not the key of {}",
        certificate.display()
    );
    Ok(CertifiedKey::new(chain, private))
}
