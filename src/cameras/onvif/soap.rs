//! Makes SOAP calls to one device, and logs in as the ONVIF Core Specification says: with an HTTP digest, or with a
//! WS-UsernameToken. The password itself is never sent.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::*;
use http_auth::digest::{Algorithm, DigestClient};
use jiff::{SignedDuration, Timestamp};
use quick_xml::escape::escape;
use ureq::tls::{RootCerts, TlsConfig};
use url::{Position, Url};

use super::xml::Element;
use crate::config::Login;
use crate::ingest::{NEXT, Relay};
use crate::name::excerpt;
use crate::sync::Stop;

const PATIENCE: Duration = Duration::from_secs(10);
/// For all the calls to one device.
const LONGEST: Duration = Duration::from_secs(60);
const MOST_REPLY_BYTES: u64 = 4_000_000;
const WSS: &str = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss";
pub const NOT_ONVIF: &str = "check its ONVIF port, and that ONVIF is turned on in its own settings";

/// The device understood that it was called, and would not do it. Another call may still work.
#[derive(Debug, thiserror::Error)]
#[error("{0}{NEXT}{NOT_ONVIF}")]
pub struct Declined(String);

pub struct Service {
    pub url: Url,
    pub namespace: &'static str,
}

enum Reply {
    Done(Element),
    /// With the strongest digest that it offers.
    Unauthorized(Option<DigestClient>),
    Declined(String),
}

pub struct Device<'a> {
    /// What to trust. It has no user name, so that a relay only carries what it is given.
    pub trust: Login,
    pub username: Option<String>,
    pub password: String,
    /// How far its clock is ahead. It refuses a token whose time is not its own.
    pub skew: SignedDuration,
    /// A token has worked. Each wrong digest would bring the account nearer to being locked.
    pub takes_tokens: bool,
    pub began: Instant,
    pub stop: &'a Stop,
}

fn password_digest(nonce: &[u8], created: &str, password: &str) -> String {
    let bytes = [nonce, created.as_bytes(), password.as_bytes()].concat();
    BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &bytes))
}

fn judge(response: &mut ureq::http::Response<ureq::Body>, action: &str) -> Result<Reply, ureq::Error> {
    let status = response.status();
    let offers = response.headers().get_all("www-authenticate").iter();
    let offers = offers.filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok()).flatten();
    let challenge = offers.filter_map(|offer| DigestClient::try_from(&offer).ok());
    let challenge = challenge.max_by_key(|digest| digest.algorithm() != Algorithm::Md5);
    if status == 401 {
        return Ok(Reply::Unauthorized(challenge));
    }
    let bytes = response.body_mut().with_config().limit(MOST_REPLY_BYTES).read_to_vec()?;
    let document = Element::parse(&String::from_utf8_lossy(&bytes)).unwrap_or_default();
    Ok(match document.find("Envelope").map(|envelope| envelope.find("Fault")) {
        Some(Some(fault)) => {
            let words = fault.words().to_lowercase().replace(' ', "");
            if ["notauthorized", "failedauthentication"].iter().any(|code| words.contains(code)) {
                return Ok(Reply::Unauthorized(challenge));
            }
            Reply::Declined(format!(
                "it refused {action} ({})",
                excerpt(fault.text("Text").unwrap_or("a fault"))
            ))
        }
        Some(None) if status.is_success() => Reply::Done(document),
        _ => {
            Reply::Declined(format!("it does not answer as an ONVIF device does (HTTP {})", status.as_u16()))
        }
    })
}

impl Device<'_> {
    fn token(&self, username: &str) -> Result<String> {
        let mut nonce = [0; 16];
        aws_lc_rs::rand::fill(&mut nonce).map_err(|_| anyhow!("there are no random numbers"))?;
        let created = Timestamp::now().checked_add(self.skew)?.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let proof = password_digest(&nonce, &created, &self.password);
        let (username, nonce) = (escape(username), BASE64_STANDARD.encode(nonce));
        Ok(format!(
            "<s:Header><Security s:mustUnderstand=\"1\" xmlns=\"{WSS}-wssecurity-secext-1.0.xsd\"><UsernameToken>\
             <Username>{username}</Username>\
             <Password Type=\"{WSS}-username-token-profile-1.0#PasswordDigest\">{proof}</Password>\
             <Nonce EncodingType=\"{WSS}-soap-message-security-1.0#Base64Binary\">{nonce}</Nonce>\
             <Created xmlns=\"{WSS}-wssecurity-utility-1.0.xsd\">{created}</Created>\
             </UsernameToken></Security></s:Header>"
        ))
    }

    /// `proof` is the SOAP header, and the HTTP one.
    fn post(
        &self,
        service: &Service,
        action: &str,
        fields: &str,
        proof: (&str, Option<&str>),
    ) -> Result<Reply> {
        if self.stop.requested() || self.began.elapsed() > LONGEST {
            bail!("it takes too long to answer{NEXT}try again, or give its stream's URL instead");
        }
        let Service { url, namespace } = service;
        let relay = Relay::if_needed(url.clone(), &self.trust, self.stop)?;
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_global(Some(PATIENCE))
            // The login goes only to the host that was typed.
            .max_redirects(0)
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .new_agent();
        let mut request = agent
            .post(relay.as_ref().map_or(url.as_str(), |relay| &relay.url))
            .content_type(format!("application/soap+xml; charset=utf-8; action=\"{namespace}/{action}\""));
        if let Some(authorization) = proof.1 {
            request = request.header("Authorization", authorization);
        }
        let envelope = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\
             <s:Envelope xmlns:s=\"http://www.w3.org/2003/05/soap-envelope\" xmlns:tt=\"http://www.onvif.org/ver10/schema\">\
             {}<s:Body><{action} xmlns=\"{namespace}\">{fields}</{action}></s:Body></s:Envelope>",
            proof.0
        );
        request.send(envelope).and_then(|mut response| judge(&mut response, action)).or_else(|error| {
            match error {
                ureq::Error::Timeout(_) => {
                    bail!("it gave no answer for {} s{NEXT}{NOT_ONVIF}", PATIENCE.as_secs())
                }
                // Some hang up on a call that they do not know.
                error => Ok(Reply::Declined(format!("it does not answer as an ONVIF device does ({error})"))),
            }
        })
    }

    /// `None` unless it answers with no login.
    pub fn call_openly(&self, service: &Service, action: &str) -> Result<Option<Element>> {
        Ok(if let Reply::Done(reply) = self.post(service, action, "", ("", None))? {
            Some(reply)
        } else {
            None
        })
    }

    /// `fields` is XML. A wrong password is tried at most twice.
    pub fn call(&mut self, service: &Service, action: &str, fields: &str) -> Result<Element> {
        let mut reply = self.post(service, action, fields, ("", None))?;
        if let Some(username) = &self.username {
            if let (Reply::Unauthorized(Some(digest)), false) = (&mut reply, self.takes_tokens) {
                let (uri, password) = (&service.url[Position::BeforePath..], self.password.as_str());
                let asked = http_auth::PasswordParams { username, password, uri, method: "POST", body: None };
                let signed = digest.respond(&asked).map_err(|error| anyhow!(error))?;
                reply = self.post(service, action, fields, ("", Some(&signed)))?;
                if let Reply::Declined(why) = reply {
                    bail!(Declined(why));
                }
            }
            // Devices have many ways to say that they want a token, so any refusal is taken for one.
            if !matches!(reply, Reply::Done(_)) {
                let with_token = self.post(service, action, fields, (&self.token(username)?, None))?;
                self.takes_tokens |= matches!(with_token, Reply::Done(_));
                if !matches!((&reply, &with_token), (Reply::Unauthorized(Some(_)), Reply::Declined(_)))
                    || self.takes_tokens
                {
                    reply = with_token;
                }
            }
        }
        match reply {
            Reply::Done(reply) => Ok(reply),
            Reply::Declined(why) => bail!(Declined(why)),
            Reply::Unauthorized(_) if self.username.is_none() => {
                bail!("it asks for a login{NEXT}give its username and password")
            }
            Reply::Unauthorized(_) => bail!(
                "it refused the login{NEXT}correct the username and password; some cameras need a user of its own for ONVIF"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example in ONVIF's Application Programmer's Guide.
    #[test]
    fn the_digest_is_that_of_the_published_example() {
        let nonce = BASE64_STANDARD.decode("LKqI6G/AikKCQrN0zqZFlg==").unwrap();
        assert_eq!(
            password_digest(&nonce, "2010-09-16T07:50:45Z", "userpassword"),
            "tuOSpGlFlIXsozq4HFNeeGeFLEI="
        );
    }
}
