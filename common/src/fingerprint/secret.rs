//! The secret under which rows are hashed, so that only those who know it can confirm a guess.

use crate::{Error, Result};
use sha2::{Digest, Sha256};

const VARIABLE: &str = "SHARDIFF_FINGERPRINT_SECRET";

/// Its SHA-256, if there is one.
#[derive(Clone, Copy, Default)]
pub struct Secret(Option<[u8; 32]>);

impl Secret {
    pub fn from_environment() -> Result<Self> {
        match std::env::var_os(VARIABLE) {
            Some(text) if text.is_empty() => {
                Err(Error::input(format!("{VARIABLE} is empty")).hint("give it the secret, or unset it to use none"))
            }
            text => Ok(Self(text.map(|text| Sha256::digest(text.as_encoded_bytes()).into()))),
        }
    }

    /// The one that has this [`Secret::check`].
    pub fn with_check(check: &Option<String>) -> Result<Self> {
        if check.is_none() {
            return Ok(Self::default());
        }
        let secret = Self::from_environment()?;
        let fault = match secret.check() {
            found if found == *check => return Ok(secret),
            Some(_) => "holds another",
            None => "is not set",
        };
        Err(Error::input(format!("the fingerprint has a secret, and {VARIABLE} {fault}"))
            .hint("set it to the fingerprint's secret for every process of the run"))
    }

    /// Tells two secrets apart, so that the wrong one is an error and not a table of changed rows.
    pub fn check(&self) -> Option<String> {
        self.0.map(|_| hex::encode(&self.hasher("secret").finalize()[..16]))
    }

    /// SHA-256 that has taken one block: a label of 32 bytes, and the secret's hash or zeros.
    pub(super) fn hasher(&self, purpose: &str) -> Sha256 {
        let label = format!("{:32}", format!("shardiff fingerprint 1 {purpose}"));
        Sha256::new().chain_update(label).chain_update(self.0.unwrap_or_default())
    }
}
