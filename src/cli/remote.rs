//! What the commands that make one request of a daemon have in common.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::times::span;
use super::{TROUBLE, print};
use crate::config::Config;
use crate::name::Name;
use crate::transport::mqtt;

#[derive(clap::Args)]
pub struct Remote {
    /// The device [default: the one in the settings]
    #[arg(long, global = true, value_name = "D")]
    device: Option<Name>,
    /// How long to wait for the reply
    #[arg(long, global = true, value_name = "SPAN", default_value = "30s", value_parser = span)]
    timeout: Duration,
}

/// A list in a reply.
pub fn list<T: DeserializeOwned>(reply: &Value, field: &str) -> Result<Vec<T>> {
    Vec::deserialize(&reply[field]).with_context(|| format!("cannot read the reply's {field}"))
}

/// A value in a reply, without quotes.
pub fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// With `none` in place of no lines.
pub fn or_else(lines: impl IntoIterator<Item = String>, none: &str) -> Vec<String> {
    Some(Vec::from_iter(lines)).filter(|lines| !lines.is_empty()).unwrap_or_else(|| vec![none.into()])
}

impl Remote {
    pub fn device<'a>(&'a self, config: &'a Config) -> &'a Name {
        self.device.as_ref().unwrap_or(&config.device)
    }

    /// Prints the reply, or what `describe` makes of it. A `request` of null is an empty payload.
    pub fn call(
        &self,
        config: &Config,
        topic: &str,
        request: &impl Serialize,
        json: bool,
        describe: impl FnOnce(&Value) -> Result<Vec<String>>,
    ) -> Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let payload =
            runtime.block_on(mqtt::call(&config.mqtt, self.device(config), topic, request, self.timeout))?;
        let reply: Value = serde_json::from_str(&payload).context("cannot read the device's reply")?;
        let error = reply["error"]["message"].as_str();
        print::either(json, &reply, if error.is_none() && !json { describe(&reply)? } else { Vec::new() });
        error.inspect(|message| eprintln!("error: {message}"));
        Ok(if error.is_some() { TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}
