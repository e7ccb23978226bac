//! Keeps an upgrade of momentd from changing the encoder where an order could not.

use anyhow::Result;

use super::ledger::Ledger;
use super::state::OrderState;
use crate::inference::{BaseBundle, Package, Slot, Space};

impl Ledger {
    /// If `built_in` has another encoder than the built-in base that last ran, and `may_leave` refuses, that one
    /// stays as an installed bundle. A rollback, which has the same guard, then leads to the new one.
    /// The caller must have claimed the data folder.
    pub fn adopt_built_in(
        &self,
        built_in: &Package,
        may_leave: impl FnOnce(&Space) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.read()?;
        if state.built_in.as_ref() == Some(&built_in.identity) {
            return Ok(());
        }
        let earlier = state.built_in.replace(built_in.identity.clone());
        if let Some(earlier) = earlier.filter(|_| state[Slot::Base].active.is_none()) {
            let space = |package| BaseBundle::new(package).map(|bundle| bundle.space());
            let new = space(built_in.clone())?;
            let old = self.stored(&earlier).and_then(space).inspect_err(|error| tracing::warn!("{error:#}"));
            if let Ok(old) = old
                && old != new
                && let Err(refusal) = may_leave(&old)
            {
                let error = format!(
                    "{} stays until `momentd model rollback --slot base` changes to this release's built-in base, \
                     since {refusal:#}",
                    earlier.name
                );
                tracing::warn!("{error}");
                let base = &mut state[Slot::Base];
                base.active = Some(earlier);
                base.previous = None;
                base.undone = None;
                // An order that is under way must still be carried on.
                if base.order_state.unfinished().is_none() {
                    base.order_state = OrderState::Failed { error };
                }
            }
        }
        // The copy is for the next upgrade. A full disk must not keep the daemon from starting.
        if let Err(error) = self.store(built_in) {
            tracing::warn!("cannot keep a copy of the built-in base: {error:#}");
            state.built_in = None;
        }
        self.save(&state)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;
    use serde_json::Value;

    use super::*;
    use crate::bundles::ledger::tests::ledger_in;
    use crate::digest::Digest;

    fn release(change: impl Fn(&mut Value)) -> Package {
        let mut package = Package::built_in();
        let mut manifest = serde_json::from_slice(&package.manifest).unwrap();
        change(&mut manifest);
        package.manifest = manifest.to_string().into_bytes().into();
        package.identity.id = Digest::of(&package.manifest);
        package
    }

    #[test]
    fn an_upgrade_keeps_the_old_encoder_only_while_footage_needs_it() {
        let other_encoder = release(|manifest| manifest["encoder"]["image"]["std"] = 0.52.into());
        let other_head = release(|manifest| manifest["thresholds"]["min_confidence"] = 0.31.into());
        for (old, is_needed, stays) in
            [(&other_encoder, true, true), (&other_encoder, false, false), (&other_head, true, false)]
        {
            let folder = tempfile::tempdir().unwrap();
            let ledger = ledger_in(folder.path());
            for release in [old, &Package::built_in(), &Package::built_in()] {
                let guard = |_: &Space| if is_needed { bail!("12 s have no pictures") } else { Ok(()) };
                ledger.adopt_built_in(release, guard).unwrap();
                ledger.prune(&ledger.read().unwrap());
            }
            let state = ledger.read().unwrap();
            assert_eq!(ledger.bundles(&state).unwrap().base.package.identity == old.identity, stays);
            let (_, error) = state[Slot::Base].order_state.phase();
            assert_eq!(error.is_some_and(|error| error.contains("12 s")), stays);
            assert_eq!(ledger.stored(&old.identity).is_ok(), stays);
        }
    }
}
