//! TLS that trusts the system's certificates, without waiting for them before it connects.
//!
//! They are read once for all clients, while the first handshake is under way, and never for plain
//! HTTP. Linux keeps most of them twice, in one bundle and in a folder of hundreds of files. The
//! folder takes several milliseconds, so it is read only if the bundle does not suffice.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Once};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{self, CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

use super::key_exchange::X25519MlKem768;
use crate::types::error::{Error, ErrorKind};

pub(super) static CRYPTO: LazyLock<Arc<CryptoProvider>> = LazyLock::new(crypto_provider);
static BUNDLE_VERIFIER: LazyLock<Option<Arc<WebPkiServerVerifier>>> =
    LazyLock::new(bundle_verifier);
static VERIFIER: LazyLock<Result<Verifier, rustls::Error>> =
    LazyLock::new(|| Verifier::new(CRYPTO.clone()));

/// Checks a certificate against the system's, which are loaded on first use.
#[derive(Debug)]
struct LazyVerifier;

/// Returns ring's algorithms, with post-quantum key exchange as the first choice.
fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "for lacking the key exchange that is added here")]
    let mut provider = ring::default_provider();
    // Keys are sent for the first two, and a server that takes neither costs another round trip.
    provider.kx_groups = vec![&X25519MlKem768, X25519, SECP256R1, SECP384R1];
    Arc::new(provider)
}

/// Makes our algorithms the default. A client that a library builds by itself panics without one.
pub fn install_default_provider() {
    // This fails only if it has been done already.
    let _ = CryptoProvider::clone(&CRYPTO).install_default();
}

pub fn client_config() -> ClientConfig {
    let mut config = ClientConfig::builder_with_provider(CRYPTO.clone())
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(LazyVerifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}

/// Starts reading the system's certificates on another thread.
pub fn preload_certificates() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // Without a thread, the first handshake reads them.
        let _ = std::thread::Builder::new().spawn(|| BUNDLE_VERIFIER.is_some() || VERIFIER.is_ok());
    });
}

/// Returns an error if the system has no certificates, so that no server can be trusted.
pub fn missing_certificates() -> Option<Error> {
    let cause = VERIFIER.as_ref().err()?;
    let error = Error::usage(
        ErrorKind::Certificate,
        format!("cannot set up HTTPS: {cause}"),
    );
    Some(
        error.hint("install the system's CA certificates, or name a file of them in SSL_CERT_FILE"),
    )
}

/// Returns a verifier for `SSL_CERT_FILE`, or else for the system's bundle. On Linux, that is a
/// part of what `VERIFIER` trusts. On macOS it is an addition, since `VERIFIER` ignores the variable.
fn bundle_verifier() -> Option<Arc<WebPkiServerVerifier>> {
    let named = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let path = named.or_else(system_bundle)?;
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_slice_iter(&std::fs::read(path).ok()?).flatten(),
    );
    WebPkiServerVerifier::builder_with_provider(Arc::new(roots), CRYPTO.clone())
        .build()
        .ok()
}

#[cfg(target_os = "linux")]
fn system_bundle() -> Option<PathBuf> {
    // The user's folder takes the place of the system's certificates.
    if std::env::var_os("SSL_CERT_DIR").is_some() {
        return None;
    }
    openssl_probe::probe().cert_file
}

#[cfg(not(target_os = "linux"))]
fn system_bundle() -> Option<PathBuf> {
    None
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer,
        intermediates: &[CertificateDer],
        server_name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify = |verifier: &dyn ServerCertVerifier| {
            verifier.verify_server_cert(end_entity, intermediates, server_name, ocsp_response, now)
        };
        if let Some(Ok(verified)) = BUNDLE_VERIFIER.as_deref().map(|bundle| verify(bundle)) {
            return Ok(verified);
        }
        verify(VERIFIER.as_ref().map_err(Clone::clone)?)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signed,
            &CRYPTO.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signed,
            &CRYPTO.signature_verification_algorithms,
        )
    }

    /// Lists the schemes without waiting for the certificates, since the first message needs them.
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CRYPTO.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_message_has_keys_for_the_hybrid_and_for_x25519() {
        let name = ServerName::try_from("server.test").unwrap();
        let mut client = rustls::ClientConnection::new(Arc::new(client_config()), name).unwrap();
        let mut hello = Vec::new();
        client.write_tls(&mut hello).unwrap();
        // Each key follows its group's number and its length.
        for header in [[0x11, 0xec, 0x04, 0xc0], [0x00, 0x1d, 0x00, 0x20]] {
            assert!(hello.windows(4).any(|bytes| bytes == header), "{header:x?}");
        }
    }
}
