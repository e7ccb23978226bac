//! What a bundle's files and manifest say of its models. Installing bundles is the work of `crate::bundles`.

mod base;
mod package;
mod site;
mod weights;

pub use base::{BaseBundle, Codec, TextInput};
pub use package::{Identity, MOST_BUNDLE_BYTES, Package, Slot, check_bundle_size};
pub use site::{BundleSet, SiteBundle};
pub use weights::{Download, Published};
