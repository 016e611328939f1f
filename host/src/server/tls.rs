//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub fn tls_acceptor(certificate_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let (certificate, key) = (certificate_file.display(), key_file.display());
    let chain: Vec<_> = CertificateDer::pem_file_iter(certificate_file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read {certificate} for --tls-cert"))?;
    ensure!(!chain.is_empty(), "{certificate} has no certificate; give --tls-cert a PEM file");
    let private = PrivateKeyDer::from_pem_file(key_file).with_context(|| {
        format!("cannot read a key from {key}; give --tls-key a PEM file with no passphrase")
    })?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private)
        .with_context(|| format!("cannot use the key {key} with the certificate {certificate}"))?;
    Ok(Arc::new(config).into())
}
