//! What the commands that make one request of a daemon have in common.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::times::span;
use super::{TROUBLE, print};
use crate::api::Operation;
use crate::config::Config;
use crate::name::Name;
use crate::transport::mqtt::Client;

#[derive(clap::Args)]
pub struct Remote {
    /// The device [default: the one in the settings]
    #[arg(long, global = true, value_name = "D")]
    device: Option<Name>,
    /// How long to wait for the reply
    #[arg(long, global = true, value_name = "SPAN", default_value = "30s", value_parser = span)]
    timeout: Duration,
}

/// A request leaves out a list that has nothing in it.
pub fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    Some(list).filter(|list| !list.is_empty())
}

/// With `none` in place of no lines.
pub fn or_else(lines: impl IntoIterator<Item = String>, none: &str) -> Vec<String> {
    Some(Vec::from_iter(lines)).filter(|lines| !lines.is_empty()).unwrap_or_else(|| vec![none.into()])
}

impl Remote {
    pub fn device<'a>(&'a self, config: &'a Config) -> &'a Name {
        self.device.as_ref().unwrap_or(&config.device)
    }

    /// Prints the reply, or the lines that `show` makes of it. `name` stands for the `+` of the operation's topic.
    pub fn call<O: Operation>(
        &self,
        config: &Config,
        name: Option<&Name>,
        request: &O,
        json: bool,
        show: impl FnOnce(O::Reply) -> Vec<String>,
    ) -> Result<ExitCode> {
        let client = Client { settings: &config.mqtt, device: self.device(config), patience: self.timeout };
        let reply = client.call(name, request)?;
        let error = reply.error()?;
        if json {
            print::line(&reply.payload);
        } else if error.is_none() {
            print::lines(show(reply.read()?));
        }
        let Some(problem) = error else { return Ok(ExitCode::SUCCESS) };
        eprintln!("error: {problem}");
        Ok(TROUBLE.into())
    }
}
