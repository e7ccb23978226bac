//! Asks an OpenAI-compatible server for a caption.

use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use super::{tidied, wait_for};
use crate::config::CaptionServer;
use crate::sync::Stop;
use crate::{files, time};

const PROMPT: &str = "This is from a fixed camera. In one short sentence, say who or what is there and what they do. \
                      Say only what can be seen, and do not mention the picture or the camera.";
const MOST_TOKENS: u32 = 60;
const MOST_REPLY_BYTES: u64 = 1 << 20;

fn ask(address: &str, settings: &CaptionServer, key: Option<&str>, jpegs: &[Vec<u8>]) -> Result<String> {
    let picture = |jpeg| {
        let url = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg));
        json!({ "type": "image_url", "image_url": { "url": url } })
    };
    let content =
        Vec::from_iter(jpegs.iter().map(picture).chain([json!({ "type": "text", "text": PROMPT })]));
    let body = json!({
        "model": settings.model,
        "messages": [{ "role": "user", "content": content }],
        "temperature": 0,
        "max_tokens": MOST_TOKENS,
    });
    let agent = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(time::duration(settings.timeout.0)))
        // The pictures and the key go only where the settings say.
        .max_redirects(0)
        .proxy(None)
        .http_status_as_error(false)
        .build()
        .new_agent();
    let mut request = agent.post(address).content_type("application/json");
    if let Some(key) = key {
        request = request.header("Authorization", format!("Bearer {key}"));
    }
    let mut response = request.send(body.to_string())?;
    let bytes = response.body_mut().with_config().limit(MOST_REPLY_BYTES).read_to_vec()?;
    let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let said = reply["error"]["message"].as_str().or(reply["error"].as_str()).unwrap_or_default();
    // A server may quote the key that it refuses.
    let said = tidied(&key.map_or(said.into(), |key| said.replace(key, "***")));
    let status = response.status();
    ensure!(status.is_success(), "it answered {status}{}{said}", if said.is_empty() { "" } else { ": " });
    let caption = reply["choices"][0]["message"]["content"].as_str();
    Ok(caption.context("its reply is not a chat completion")?.into())
}

pub(super) fn caption(
    url: &Url,
    settings: &CaptionServer,
    jpegs: Vec<Vec<u8>>,
    stop: &Stop,
) -> Result<String> {
    const ROUTE: &str = "/chat/completions";
    let address = format!("{}{ROUTE}", url.as_str().trim_end_matches('/').trim_end_matches(ROUTE));
    let key = settings.api_key_file.as_deref().map(files::read_secret).transpose()?;
    let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    let ((reply, result), settings, target) = (mpsc::sync_channel(1), settings.clone(), address.clone());
    // A request cannot be broken off, so a job that is cancelled leaves it behind.
    thread::Builder::new()
        .name("caption server".into())
        .spawn(move || reply.send(ask(&target, &settings, key.as_deref(), &jpegs)))?;
    wait_for(&result, stop).with_context(|| format!("no caption from {address}"))
}
