//! `sslmode` and the certificate files, with the meanings that libpq gives them.

use crate::settings;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, client};
use shardiff_common::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_postgres::config::SslMode;

pub fn configure(setting: &dyn Fn(&str) -> Option<String>) -> Result<(SslMode, ClientConfig)> {
    let file = |key: &str, usual: &str| {
        let usual = || settings::in_home(".postgresql").map(|folder| folder.join(usual)).filter(|file| file.exists());
        setting(key).map(PathBuf::from).or_else(usual)
    };
    let roots = file("sslrootcert", "root.crt");
    let system = roots.as_deref() == Some(Path::new("system"));
    let name = setting("sslmode").unwrap_or_else(|| if system { "verify-full" } else { "prefer" }.into());
    let (mode, check_chain) = match name.as_str() {
        "disable" => (SslMode::Disable, false),
        "allow" | "prefer" => (SslMode::Prefer, false),
        "require" => (SslMode::Require, roots.is_some()),
        "verify-ca" | "verify-full" => (SslMode::Require, true),
        _ => {
            let error = Error::input(format!("`{name}` is not an sslmode"));
            return Err(error.hint("use disable, prefer, require, verify-ca or verify-full"));
        }
    };
    let trusted = match roots {
        _ if !check_chain => None,
        Some(file) if !system => Some(certificates(&file)?),
        _ => Some(rustls_native_certs::load_native_certs().certs),
    };
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier { trusted, check_name: name == "verify-full", provider: provider.clone() };
    let unusable = |error: rustls::Error| Error::input(format!("TLS cannot be set up: {error}"));
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key")) {
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, error))?;
            // The builder's shorter way would refuse a certificate of version 1, which is the server's to judge.
            let key = provider.key_provider.load_private_key(key).map_err(unusable)?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
                certificates(&chain)?,
                key,
            ))))
        }
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((mode, config))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|error| unreadable(file, error))
}

fn unreadable(file: &Path, error: rustls::pki_types::pem::Error) -> Error {
    let reason = match error {
        rustls::pki_types::pem::Error::Io(error) => error.to_string(),
        _ => "it is not unencrypted PEM".into(),
    };
    Error::input(format!("{} cannot be read: {reason}", file.display()))
}

/// PostgreSQL's manual has users make certificates of version 1, which only the parser of roots takes.
fn public_key(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    let parsed = webpki::anchor_from_trusted_cert(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(webpki::spki_for_anchor(&parsed))
}

#[derive(Debug)]
struct Verifier {
    /// None encrypts without asking who the server is.
    trusted: Option<Vec<CertificateDer<'static>>>,
    check_name: bool,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        between: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = || ParsedCertificate::try_from(own);
        // A self-signed certificate is trusted by naming that very certificate as the root.
        if !trusted.contains(own) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            let algorithms = self.provider.signature_verification_algorithms.all;
            client::verify_server_cert_signed_by_trust_anchor(&parsed()?, &roots, between, now, algorithms)?;
        }
        if self.check_name {
            client::verify_server_name(&parsed()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let schemes = self.provider.signature_verification_algorithms.mapping.iter();
        let mut algorithms = schemes.filter(|(scheme, _)| *scheme == signed.scheme).flat_map(|(_, each)| *each);
        let valid = algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok());
        valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
