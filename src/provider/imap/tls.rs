//! Decides whether to trust a mail server's certificate.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{config::Fingerprint, net};

/// `pinned` replaces the system's authorities, unless it is empty.
pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    host: String,
    pinned: &[Fingerprint],
) -> anyhow::Result<TlsStream<S>> {
    let crypto = net::crypto();
    let judge = Arc::new(Judge {
        authorities: pinned.is_empty().then(|| rustls_platform_verifier::Verifier::new(crypto.clone())),
        pinned: pinned.to_vec(),
        algorithms: crypto.signature_verification_algorithms,
        refused: Mutex::default(),
    });
    let config = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    let config = config.dangerous().with_custom_certificate_verifier(judge.clone()).with_no_client_auth();
    let connected = TlsConnector::from(Arc::new(config)).connect(ServerName::try_from(host)?, stream).await;
    connected.map_err(|error| match *judge.refused.lock() {
        Some(shown) if pinned.is_empty() => anyhow::anyhow!(
            "its certificate is not trusted ({error}). If the server is your own, and its certificate is {shown}, \
             give that as `certificate`"
        ),
        Some(shown) => {
            anyhow::anyhow!("its certificate is {shown}, which is not in `certificate`; that can list several")
        }
        None => anyhow::anyhow!(
            "the TLS handshake failed ({error}); the port may want STARTTLS, which is imap:// or smtp://"
        ),
    })
}

#[derive(Debug)]
struct Judge {
    /// An error if the system has no root certificates.
    authorities: Option<Result<rustls_platform_verifier::Verifier, Error>>,
    pinned: Vec<Fingerprint>,
    algorithms: WebPkiSupportedAlgorithms,
    /// The certificate that was refused, for the error message.
    refused: Mutex<Option<Fingerprint>>,
}

impl ServerCertVerifier for Judge {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let shown = Fingerprint(Sha256::digest(certificate).into());
        let verdict = match &self.authorities {
            Some(Ok(authorities)) => authorities.verify_server_cert(certificate, intermediates, name, ocsp, now),
            Some(Err(error)) => Err(error.clone()),
            None if self.pinned.contains(&shown) => Ok(ServerCertVerified::assertion()),
            None => Err(CertificateError::ApplicationVerificationFailure.into()),
        };
        // The library calls a self-signed certificate a misused authority.
        let is_self_signed = |error: &Error| error.to_string().contains("CaUsedAsEndEntity");
        let verdict =
            verdict.map_err(|it| if is_self_signed(&it) { CertificateError::UnknownIssuer.into() } else { it });
        *self.refused.lock() = verdict.is_err().then_some(shown);
        verdict
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
