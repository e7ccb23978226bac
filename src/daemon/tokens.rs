//! Whose each HTTP token is.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::constant_time::verify_slices_are_equal;

use crate::api::{Caller, Role};
use crate::config::Config;
use crate::files;

const SHORTEST_TOKEN: usize = 16;
/// The setting, which is also what its holder is called.
const SHARED: &str = "http.token_file";

#[derive(Default)]
pub struct Tokens {
    /// By the token's hash, whose length says nothing.
    holders: Vec<(String, Caller)>,
    /// Once it is true it stays so until a restart, or removing the last user would let in all who reach a proxy.
    pub are_required: bool,
    /// Why some of the settings' tokens let nobody in.
    pub fault: Option<String>,
}

fn is_open_to_all(file: &Path) -> bool {
    let allows = |path: &Path, bit| fs::metadata(path).is_ok_and(|found| found.mode() & bit != 0);
    let Ok(file) = file.canonicalize() else { return false };
    allows(&file, 0o004) && file.ancestors().skip(1).all(|folder| allows(folder, 0o001))
}

fn hash_in(file: &Path, key: &str) -> Result<String> {
    let text = files::read_text(file).context(key.to_owned())?;
    let token = text.trim();
    ensure!(
        token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{key} must hold one token of {SHORTEST_TOKEN} or more ASCII characters, with no spaces"
    );
    if is_open_to_all(file) {
        tracing::warn!(
            "every account on this machine can read the token in {}: chmod o-r it",
            file.display()
        );
    }
    Ok(files::sha256(token.as_bytes()))
}

impl Tokens {
    /// For a start, which any fault stops.
    pub fn read(config: &Config) -> Result<Self> {
        let tokens = Self::default().reread(config);
        tokens.fault.clone().map_or(Ok(tokens), |fault| Err(anyhow::anyhow!(fault)))
    }

    /// A token that is missing, unsound or shared lets nobody in, and the rest still apply. Keeping the old ones
    /// instead would let a user stay whose file was deleted to shut them out.
    pub fn reread(&self, config: &Config) -> Self {
        let named = config.users.iter().map(|(name, user)| {
            (format!("users.{name}.token_file"), &user.token_file, name.to_string(), user.role)
        });
        let shared =
            config.http.token_file.iter().map(|file| (SHARED.into(), file, SHARED.into(), Role::Admin));
        let (mut read, mut faults) = (Vec::<(String, String, Caller)>::new(), Vec::new());
        for (key, file, name, role) in shared.chain(named).filter(|_| config.http.enabled) {
            match hash_in(file, &key) {
                Ok(hash) => {
                    if let Some((other, ..)) = read.iter().find(|(_, known, _)| *known == hash) {
                        faults.push(format!("{other} and {key} hold the same token: give each its own"));
                    }
                    read.push((key, hash, Caller { name, role, via: "http" }));
                }
                Err(error) => faults.push(format!("{error:#}")),
            }
        }
        let own =
            read.iter().filter(|(_, hash, _)| read.iter().filter(|other| other.1 == *hash).count() == 1);
        if !config.users.is_empty() && !config.allow_users.is_empty() && config.mqtt.url.is_none() {
            tracing::warn!(
                "roles do not bind the accounts in allow_users, which may do everything over MQTT"
            );
        }
        Self {
            holders: own.map(|(_, hash, caller)| (hash.clone(), caller.clone())).collect(),
            are_required: self.are_required || config.has_tokens(),
            fault: (!faults.is_empty()).then(|| faults.join("; ")),
        }
    }

    pub fn holder(&self, token: &str) -> Option<Caller> {
        let given = files::sha256(token.as_bytes());
        let is_given = |hash: &String| verify_slices_are_equal(hash.as_bytes(), given.as_bytes()).is_ok();
        self.holders.iter().find(|(hash, _)| is_given(hash)).map(|(_, caller)| caller.clone())
    }

    /// How `new` differs from these, a few words for each holder.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let find =
            |tokens: &Self, name: &str| tokens.holders.iter().find(|(_, one)| one.name == name).cloned();
        let gone = self.holders.iter().filter(|(_, old)| find(new, &old.name).is_none());
        let mut changes = Vec::from_iter(gone.map(|(_, old)| format!("{} is shut out", old.name)));
        for (hash, Caller { name, role, .. }) in &new.holders {
            let old = find(self, name);
            if old.as_ref().is_none_or(|(_, old)| old.role != *role) {
                changes.push(format!("{name} is now {role}"));
            }
            if old.is_some_and(|(old, _)| old != *hash) {
                changes.push(format!("{name} has a new token"));
            }
        }
        changes
    }
}
