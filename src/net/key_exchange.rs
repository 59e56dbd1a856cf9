//! The client's side of X25519MLKEM768, the post-quantum key exchange of TLS 1.3, which ring lacks.
//!
//! It joins ML-KEM-768 and X25519. In both key shares, and in the secret, ML-KEM's part comes first.

use ml_kem::{Decapsulate, DecapsulationKey768, KeyExport, Seed, ml_kem_768};
use rustls::crypto::ring::kx_group::X25519;
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved, ProtocolVersion};
use secrecy::zeroize::Zeroize;

const CIPHERTEXT_BYTES: usize = size_of::<ml_kem_768::Ciphertext>();

#[derive(Debug)]
pub struct X25519MlKem768;

/// The private keys of one handshake, and the share that is sent for them.
struct Handshake {
    ml_kem: DecapsulationKey768,
    x25519: Box<dyn ActiveKeyExchange>,
    key_share: Vec<u8>,
}

impl SupportedKxGroup for X25519MlKem768 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut seed = Seed::default();
        super::tls::CRYPTO.secure_random.fill(&mut seed)?;
        let ml_kem = DecapsulationKey768::from_seed(seed);
        // `Seed` is `Copy`, so it is still here. The key wipes itself when it is dropped.
        seed.as_mut_slice().zeroize();
        let x25519 = X25519.start()?;
        let key_share = [&ml_kem.encapsulation_key().to_bytes(), x25519.pub_key()].concat();
        Ok(Box::new(Handshake {
            ml_kem,
            x25519,
            key_share,
        }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }

    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        version == ProtocolVersion::TLSv1_3
    }
}

impl ActiveKeyExchange for Handshake {
    fn complete(self: Box<Self>, server_share: &[u8]) -> Result<SharedSecret, Error> {
        let (ciphertext, server_key) = server_share
            .split_first_chunk::<CIPHERTEXT_BYTES>()
            .ok_or(PeerMisbehaved::InvalidKeyShare)?;
        // X25519 can fail, so it runs before there is an ML-KEM secret to wipe.
        let second = self.x25519.complete(server_key)?;
        let mut first = self.ml_kem.decapsulate(ciphertext.into());
        let secret = [first.as_slice(), second.secret_bytes()].concat();
        first.as_mut_slice().zeroize();
        // A `SharedSecret` wipes itself when it is dropped.
        Ok(secret.into())
    }

    /// Offers X25519 alone as well, which saves a round trip to a server that has only that.
    fn hybrid_component(&self) -> Option<(NamedGroup, &[u8])> {
        Some((NamedGroup::X25519, self.x25519.pub_key()))
    }

    fn complete_hybrid_component(self: Box<Self>, key: &[u8]) -> Result<SharedSecret, Error> {
        self.x25519.complete(key)
    }

    fn pub_key(&self) -> &[u8] {
        &self.key_share
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_the_wrong_length_is_refused() {
        for length in [0, 32, 1088, 1119, 1121] {
            let handshake = X25519MlKem768.start().unwrap();
            assert_eq!(handshake.pub_key().len(), 1216);
            assert!(handshake.complete(&vec![9; length]).is_err(), "{length}");
        }
    }
}
