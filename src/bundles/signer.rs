//! A secret key, in minisign's file format.

use std::fs::File;
use std::io::{Cursor, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minisign::{KeyPair, PublicKey, SecretKey, SecretKeyBox};

use super::keys::{Key, key_line};
use crate::config::Scope;
use crate::files;

const KEY_BYTES: usize = 158;

pub struct Signer {
    secret: SecretKey,
    public: PublicKey,
}

fn create(path: &Path, text: &str, mode: u32) -> Result<()> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
        .with_context(|| format!("cannot write {}", path.display()))
}

impl Signer {
    /// Writes a new key to `path`, and gives the public key with the file that holds it.
    pub fn generate(path: &Path, password: Option<String>) -> Result<(Key, PathBuf)> {
        let public_path = path.with_added_extension("pub");
        for path in [path, &public_path] {
            ensure!(!path.exists(), "{} exists already, and a key is never overwritten", path.display());
        }
        ensure!(password.as_deref() != Some(""), "the password file is empty");
        let KeyPair { pk, sk } = match password {
            Some(_) => KeyPair::generate_encrypted_keypair(password)?,
            None => KeyPair::generate_unencrypted_keypair()?,
        };
        create(path, &sk.to_box(Some("momentd secret key"))?.into_string(), 0o600)?;
        create(&public_path, &pk.to_box()?.into_string(), 0o644)?;
        Ok((Key::new(&pk.to_base64(), Scope::Fleet)?, public_path))
    }

    pub fn open(path: &Path, password: Option<String>) -> Result<Self> {
        let text = files::read_text(path)?;
        let file = path.display();
        let bytes = BASE64_STANDARD.decode(key_line(&text)).ok().filter(|bytes| bytes.len() == KEY_BYTES);
        // Read as bytes, since a key that minisign wrote with no password has no checksum.
        let secret = bytes.and_then(|bytes| SecretKey::from_bytes(&bytes).ok());
        let mut secret = secret.with_context(|| format!("{file} is not a minisign secret key"))?;
        if secret.is_encrypted() {
            ensure!(password.is_some(), "{file} is encrypted: give --password-file");
            let sealed =
                SecretKeyBox::from_string(&format!("untrusted comment: key\n{}\n", key_line(&text)))?;
            secret = SecretKey::from_box(sealed, password)
                .map_err(|_| anyhow!("the password for {file} is wrong"))?;
        }
        Ok(Self { public: PublicKey::from_secret_key(&secret)?, secret })
    }

    #[cfg(test)]
    pub fn fresh() -> Self {
        let KeyPair { pk, sk } = KeyPair::generate_unencrypted_keypair().unwrap();
        Self { secret: sk, public: pk }
    }

    pub fn public_key(&self, scope: Scope) -> Key {
        Key::new(&self.public.to_base64(), scope).expect("minisign reads its own keys")
    }

    /// The public key, in minisign's 56 characters.
    pub fn public_text(&self) -> String {
        self.public.to_base64()
    }

    /// The text of a signature file.
    pub fn sign(&self, bytes: &[u8]) -> Result<String> {
        Ok(minisign::sign(None, &self.secret, Cursor::new(bytes), Some("momentd"), None)?.into_string())
    }
}
