//! A site bundle: an adapter, with the head and judge of the base that it was trained for built around it.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::base::BaseBundle;
use super::package::{Identity, Package, Slot};

const LONGEST_REACH: usize = 16;

#[derive(Deserialize)]
struct Manifest {
    base: Identity,
    scan: Scan,
}

#[derive(Deserialize)]
struct Scan {
    reach: usize,
}

/// What the trainer gets for a taught query, on the base's reference window.
#[derive(Deserialize)]
pub struct Reference {
    pub query: Vec<f32>,
    pub look: Vec<f32>,
    pub motion: Vec<f32>,
    pub context: [f32; 2],
    pub inside: Vec<f32>,
    pub presence: f32,
    pub facts: [f32; 5],
    pub confidence: f32,
}

pub struct SiteBundle {
    pub package: Package,
    pub base: Identity,
    pub reach: usize,
    pub reference: Reference,
}

impl SiteBundle {
    pub fn new(package: Package) -> Result<Self> {
        let Manifest { base, scan: Scan { reach } } = package.details(Slot::Site)?;
        ensure!((1..=LONGEST_REACH).contains(&reach), "its scan's reach is not from 1 to {LONGEST_REACH}");
        Ok(Self { reference: package.reference()?, package, base, reach })
    }

    pub fn check_fits(&self, base: &BaseBundle) -> Result<()> {
        let wanted = &self.base;
        let active = &base.package.identity;
        ensure!(
            wanted.id == active.id,
            "the adapter was trained for the base {} ({:.12}), and the base is {} ({:.12})",
            wanted.name,
            wanted.id,
            active.name,
            active.id
        );
        Ok(())
    }
}

/// The bundles that answer together.
pub struct BundleSet {
    pub base: BaseBundle,
    pub site: Option<SiteBundle>,
}

impl BundleSet {
    /// An adapter that does not fit the base is left out.
    pub fn new(base: Package, site: Option<Package>) -> Result<Self> {
        let base = BaseBundle::new(base)?;
        let site = site.map(SiteBundle::new).transpose()?;
        Ok(Self { site: site.filter(|site| site.check_fits(&base).is_ok()), base })
    }

    /// With the bundle at `path` in its slot, unsigned as it may be. A base replaces the adapter too.
    pub fn with(self, path: &Path) -> Result<Self> {
        let package = Package::open(path)?;
        if package.slot == Slot::Base {
            return Self::new(package, None);
        }
        let site = SiteBundle::new(package)?;
        site.check_fits(&self.base)?;
        Ok(Self { site: Some(site), ..self })
    }
}
