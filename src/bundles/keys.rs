//! The public keys that a device trusts, and what each may sign.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::Cursor;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minisign::{PublicKey, SignatureBox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Config, Scope};
use crate::files;
use crate::inference::{Package, Slot};
use crate::name::{Name, excerpt};

const MOST_KEYS: usize = 64;

/// A key's id, as minisign prints it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct KeyId(String);

impl KeyId {
    fn of(number: &[u8]) -> Self {
        Self(number.iter().rev().map(|byte| format!("{byte:02X}")).collect())
    }
}

impl FromStr for KeyId {
    type Err = String;

    /// minisign leaves out leading zeroes.
    fn from_str(text: &str) -> Result<Self, String> {
        match u64::from_str_radix(text.trim(), 16) {
            Ok(number) if text.trim().len() >= 12 => Ok(Self::of(&number.to_le_bytes())),
            _ => Err(format!("{:?} is not a key id, which has 16 hex digits", excerpt(text))),
        }
    }
}

impl TryFrom<String> for KeyId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    public_key: String,
    pub scope: Scope,
}

/// The line of a minisign key file that holds the key.
pub(super) fn key_line(text: &str) -> &str {
    text.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default()
}

fn read_signature(text: &str) -> Option<SignatureBox> {
    let lines =
        Vec::from_iter(text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()));
    // minisign panics on a last line that is too short.
    BASE64_STANDARD.decode(lines.get(3)?).ok().filter(|bytes| bytes.len() == 64)?;
    SignatureBox::from_string(&lines.join("\n")).ok()
}

impl Key {
    /// From the key alone, or from the whole of its file.
    pub fn new(text: &str, scope: Scope) -> Result<Self> {
        let key = Self { public_key: key_line(text).into(), scope };
        key.parsed().map(|_| key)
    }

    /// The error never quotes the text, which may be a secret key given by mistake.
    fn parsed(&self) -> Result<PublicKey> {
        let key = PublicKey::from_base64(&self.public_key).ok().filter(|_| self.public_key.len() == 56);
        key.context("it is not a minisign public key, which has 56 characters and starts with RW")
    }

    pub fn text(&self) -> &str {
        &self.public_key
    }

    pub fn has_signed(&self, bytes: &[u8], signature: &str) -> bool {
        let both = self.parsed().ok().zip(read_signature(signature));
        both.is_some_and(|(key, signature)| {
            minisign::verify(&key, &signature, Cursor::new(bytes), true, false, true).is_ok()
        })
    }

    pub fn id(&self) -> Result<KeyId> {
        Ok(KeyId::of(self.parsed()?.keynum()))
    }

    /// The keys in the settings.
    pub fn pinned(config: &Config) -> Result<BTreeMap<Name, Self>> {
        let mut keys = BTreeMap::new();
        for (name, pinned) in &config.keys {
            let from_file = pinned.public_key_file.as_deref().map(files::read_text).transpose();
            let read = |text: Option<String>| {
                Self::new(&text.or(pinned.public_key.clone()).unwrap_or_default(), pinned.scope)
            };
            keys.insert(name.clone(), from_file.and_then(read).with_context(|| format!("keys.{name}"))?);
        }
        Ok(keys)
    }
}

/// What orders have changed of the pinned keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyChanges {
    /// For `keys`: the keys to trust, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub add: BTreeMap<Name, Key>,
    /// For `keys`: the keys to trust no longer.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub revoke: BTreeSet<KeyId>,
}

impl KeyChanges {
    pub fn adding(name: Name, key: Key) -> Self {
        Self { add: [(name, key)].into(), ..Self::default() }
    }

    /// These changes and then `later`, as one. Only revoking takes trust away, so a name keeps its key until then.
    pub fn then(mut self, later: &Self) -> Result<Self> {
        self.revoke.extend(later.revoke.iter().cloned());
        self.add.retain(|_, key| key.id().is_ok_and(|id| !self.revoke.contains(&id)));
        for (name, key) in &later.add {
            let id = key.id().with_context(|| format!("the key {name}"))?;
            ensure!(!self.revoke.contains(&id), "the key {id} has been revoked, which is for good");
            let other =
                self.add.insert(name.clone(), key.clone()).filter(|old| old.public_key != key.public_key);
            ensure!(other.is_none(), "another key is named {name}: revoke it, or choose a new name");
        }
        Ok(self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trusted {
    pub name: Name,
    pub id: KeyId,
    pub scope: Scope,
}

pub struct Trust {
    keys: Vec<(Trusted, PublicKey)>,
    revoked: BTreeSet<KeyId>,
}

impl Trust {
    pub fn new(pinned: &BTreeMap<Name, Key>, changes: &KeyChanges) -> Self {
        let read = |(name, key): (&Name, &Key)| {
            Some((Trusted { name: name.clone(), id: key.id().ok()?, scope: key.scope }, key.parsed().ok()?))
        };
        let all = pinned.iter().chain(&changes.add).filter_map(read);
        Self {
            keys: all.filter(|(key, _)| !changes.revoke.contains(&key.id)).collect(),
            revoked: changes.revoke.clone(),
        }
    }

    pub fn list(&self) -> Vec<Trusted> {
        self.keys.iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn has(&self, id: &KeyId) -> bool {
        self.keys.iter().any(|(key, _)| key.id == *id)
    }

    /// Whether a device can be left with these keys.
    pub fn check(&self) -> Result<()> {
        let governed = self.keys.iter().any(|(key, _)| key.scope == Scope::Fleet);
        ensure!(governed, "that would leave the device with no fleet key: add another first");
        ensure!(self.keys.len() <= MOST_KEYS, "a device trusts at most {MOST_KEYS} keys");
        Ok(())
    }

    /// Gives the key that signed `bytes`, if it may sign for `slot`.
    pub fn verify(&self, bytes: &[u8], signature: &str, slot: Slot) -> Result<KeyId> {
        let signature = read_signature(signature).context("its signature is not a minisign signature")?;
        let id = KeyId::of(signature.keynum());
        ensure!(!self.revoked.contains(&id), "it is signed by the key {id}, which has been revoked");
        ensure!(self.has(&id), "it is signed by the key {id}, which this device does not trust");
        let signed = |key: &PublicKey| {
            minisign::verify(key, &signature, Cursor::new(bytes), true, false, true).is_ok()
        };
        let signers = self.keys.iter().filter(|(key, public)| key.id == id && signed(public));
        // One key may be trusted under two names, and then the wider scope counts.
        match signers.map(|(key, _)| key.scope).min() {
            None => bail!("its signature does not match: it was changed after it was signed"),
            Some(Scope::Site) if slot != Slot::Site => {
                bail!("the key {id} has the scope site, and may not sign for {slot}")
            }
            Some(_) => Ok(id),
        }
    }

    pub fn verify_bundle(&self, package: &Package) -> Result<()> {
        let signature = package.signature.as_deref().context("it is not signed: see `momentd fleet sign`")?;
        self.verify(&package.manifest, signature, package.slot).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundles::Signer;

    fn named(keys: &[(&str, &Signer, Scope)]) -> BTreeMap<Name, Key> {
        keys.iter().map(|(name, signer, scope)| (Name::resembling(name), signer.public_key(*scope))).collect()
    }

    #[test]
    fn a_key_signs_only_within_its_scope_and_until_it_is_revoked() {
        let [fleet, site, revoked, stranger] = [(); 4].map(|()| Signer::fresh());
        let pinned =
            named(&[("a", &fleet, Scope::Fleet), ("b", &site, Scope::Site), ("c", &revoked, Scope::Fleet)]);
        let revoke = [revoked.public_key(Scope::Fleet).id().unwrap()].into();
        let trust = Trust::new(&pinned, &KeyChanges { revoke, ..KeyChanges::default() });
        let outcome = |signer: &Signer, bytes: &[u8], slot| {
            let saved = format!("\u{feff}{}\r\n", signer.sign(b"text").unwrap().replace('\n', "\r\n"));
            trust.verify(bytes, &saved, slot).map_or_else(|error| error.to_string(), |_| "taken".into())
        };
        for (signer, bytes, slot, words) in [
            (&fleet, b"text", Slot::Keys, "taken"),
            (&fleet, b"text", Slot::Site, "taken"),
            (&site, b"text", Slot::Site, "taken"),
            (&site, b"text", Slot::Base, "scope site"),
            (&site, b"text", Slot::Keys, "scope site"),
            (&fleet, b"next", Slot::Base, "does not match"),
            (&revoked, b"text", Slot::Base, "revoked"),
            (&stranger, b"text", Slot::Site, "does not trust"),
        ] {
            assert!(outcome(signer, bytes, slot).contains(words), "{slot}: {words}");
        }
    }

    #[test]
    fn a_revoked_key_stays_out_and_frees_its_name() {
        let [old, new] = [(); 2].map(|()| Signer::fresh());
        let add = |signer| KeyChanges { add: named(&[("a", signer, Scope::Fleet)]), ..KeyChanges::default() };
        assert!(add(&old).then(&add(&new)).unwrap_err().to_string().contains("another key is named a"));
        let revoke = [old.public_key(Scope::Fleet).id().unwrap()].into();
        let revoked = add(&old).then(&KeyChanges { revoke, ..KeyChanges::default() }).unwrap();
        assert!(Trust::new(&BTreeMap::new(), &revoked).check().is_err());
        assert!(revoked.clone().then(&add(&old)).unwrap_err().to_string().contains("for good"));
        assert_eq!(revoked.then(&add(&new)).unwrap().add, add(&new).add);
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_cut_signature_is_refused(cut in 0_usize..90, line in 0_usize..2) {
            let signer = Signer::fresh();
            let trust = Trust::new(&named(&[("a", &signer, Scope::Fleet)]), &KeyChanges::default());
            let mut lines: Vec<String> = signer.sign(b"x").unwrap().lines().map(Into::into).collect();
            lines[1 + 2 * line].truncate(cut.min(84));
            proptest::prop_assert!(trust.verify(b"x", &lines.join("\n"), Slot::Base).is_err());
        }
    }
}
