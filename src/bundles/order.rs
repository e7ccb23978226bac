//! A signed order to change one slot of some devices.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{KeyChanges, KeyId, Trust};
use super::signer::Signer;
use crate::digest::Digest;
use crate::files;
use crate::inference::{Identity, Slot, check_bundle_size};
use crate::name::Name;

const FORMAT: u32 = 1;
const MOST_BYTES: usize = 256 << 10;
pub const CHUNK_BYTES: u64 = 128 << 10;

/// Where a bundle's zip file is: on the broker, or at an https:// address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "BundleArchive")]
pub struct Archive {
    pub sha256: Digest,
    pub bytes: u64,
    /// Under whose topics its chunks lie.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(url)]
    pub url: Option<String>,
}

impl Archive {
    /// The error never quotes the address, which may hold a token.
    pub fn check(&self) -> Result<()> {
        ensure!(self.store.is_some() != self.url.is_some(), "its archive needs either a store or a url");
        let secure = |text: &str| url::Url::parse(text).is_ok_and(|url| url.scheme() == "https");
        ensure!(self.url.as_deref().is_none_or(secure), "the bundle's address is not an https:// one");
        check_bundle_size(self.bytes)
    }
}

/// A change to one slot of some devices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    #[schemars(extend("const" = FORMAT))]
    pub format: u32,
    pub slot: Slot,
    pub generation: u64,
    pub targets: Vec<Name>,
    /// Null is the built-in base, or no adapter.
    pub bundle: Option<Identity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<Archive>,
    /// In a rollback, the bundle that it takes back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<Identity>,
    /// Allow a new encoder to leave behind footage and samples that have no pictures.
    #[serde(default)]
    #[schemars(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    #[serde(flatten)]
    pub keys: KeyChanges,
}

/// An order with its signature.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SignedOrder")]
pub struct Envelope {
    /// An `Order`, as JSON.
    #[schemars(extend("contentMediaType" = "application/json"))]
    order: String,
    /// The text of minisign's signature file for `order`.
    #[schemars(with = "String")]
    signature: Option<String>,
}

impl Envelope {
    fn parse(payload: &[u8]) -> Result<Self> {
        ensure!(payload.len() <= MOST_BYTES, "it is too large: the limit is {} KiB", MOST_BYTES >> 10);
        serde_json::from_slice(files::without_bom(payload)).context("it is not an order with its signature")
    }
}

impl Order {
    pub fn new(slot: Slot, generation: u64) -> Self {
        Self {
            format: FORMAT,
            slot,
            generation,
            targets: Vec::new(),
            bundle: None,
            archive: None,
            undoes: None,
            force: false,
            keys: KeyChanges::default(),
        }
    }

    /// The payload that gives this order to one device.
    pub fn seal(&self, device: &Name, signer: &Signer) -> Result<Vec<u8>> {
        let order = serde_json::to_string(&Self { targets: vec![device.clone()], ..self.clone() })?;
        Ok(serde_json::to_vec(&Envelope { signature: Some(signer.sign(order.as_bytes())?), order })?)
    }

    /// An order that a trusted key has signed for this device and slot, with that key. It may still be an old one.
    pub fn open(payload: &[u8], trust: &Trust, device: &Name, slot: Slot) -> Result<(Self, KeyId)> {
        let Envelope { order: text, signature } = Envelope::parse(payload)?;
        let key = trust.verify(text.as_bytes(), &signature.context("it is not signed")?, slot)?;
        let order: Self = files::parse_format(text.as_bytes(), FORMAT)?;
        ensure!(order.slot == slot, "it is for the slot {}, not {slot}", order.slot);
        ensure!(order.targets.contains(device), "it is for other devices");
        Ok((order, key))
    }

    /// Of the order alone, so that it is the same however often it is signed.
    pub fn digest(payload: &[u8]) -> Option<Digest> {
        Some(Digest::of(Envelope::parse(payload).ok()?.order.as_bytes()))
    }

    /// What a payload claims to order, whoever wrote it.
    pub fn unverified(payload: &[u8]) -> Option<Self> {
        files::parse_format(Envelope::parse(payload).ok()?.order.as_bytes(), FORMAT).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::Scope;

    fn sealed() -> (Trust, Name, Vec<u8>) {
        let signer = Signer::fresh();
        let shop = Name::resembling("shop");
        let trust =
            Trust::new(&[(shop.clone(), signer.public_key(Scope::Fleet))].into(), &KeyChanges::default());
        let payload = Order::new(Slot::Base, 7).seal(&shop, &signer).unwrap();
        (trust, shop, payload)
    }

    #[test]
    fn an_order_holds_only_for_its_device_and_slot() {
        let (trust, shop, payload) = sealed();
        assert_eq!(Order::open(&payload, &trust, &shop, Slot::Base).unwrap().0.generation, 7);
        for (payload, device, slot, words) in [
            (&payload[..], "depot", Slot::Base, "other devices"),
            (&payload, "shop", Slot::Site, "slot base"),
            (br#"{"order": "{}"}"#, "shop", Slot::Base, "not signed"),
            (&vec![b' '; MOST_BYTES + 1], "shop", Slot::Base, "too large"),
        ] {
            let error = Order::open(payload, &trust, &Name::resembling(device), slot).expect_err(words);
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_changed_payload_never_gives_another_order(at in any::<prop::sample::Index>(), byte in 32_u8..127) {
            let (trust, shop, mut payload) = sealed();
            let order = Order::unverified(&payload).unwrap();
            let at = at.index(payload.len());
            payload[at] = byte;
            if let Ok(signed) = Order::open(&payload, &trust, &shop, Slot::Base) {
                prop_assert_eq!(signed.0, order);
            }
        }
    }
}
