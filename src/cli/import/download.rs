//! Fetches a recording over HTTP. A login or a query may be secret, so neither is ever shown.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytesize::ByteSize;
use http_auth::digest::DigestClient;
use percent_encoding::percent_decode_str;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{HeaderMap, Response};
use ureq::tls::{RootCerts, TlsConfig};
use url::{Position, Url};

use crate::archive::Disk;
use crate::cli::progress;

/// A recorder may cut the file only when it is asked for.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Address {
    /// Without its login.
    url: Url,
    login: Option<(String, String)>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl Address {
    /// `None` if it is a path. An error quotes none of it.
    pub fn parse(argument: &Path) -> Option<Result<Self>> {
        let text = argument.to_string_lossy();
        let (scheme, rest) = text.trim().split_once("://")?;
        let is_url = scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+') && !argument.exists();
        is_url.then(|| {
            ensure!(
                ["http", "https"].contains(&&*scheme.to_lowercase()),
                "only http and https URLs can be imported"
            );
            // Part of the password would be taken for the host or the path.
            let after_host = rest.find(['/', '\\', '?', '#']).map_or("", |end| &rest[end..]);
            ensure!(
                !after_host.contains('@'),
                "in a URL, write / ? # in a login as %2F %3F %23, and any later @ as %40"
            );
            let mut url =
                Url::parse(text.trim()).map_err(|error| anyhow!("the URL is not valid: {error}"))?;
            let login = (decoded(url.username()), decoded(url.password().unwrap_or_default()));
            let _ = (url.set_username(""), url.set_password(None), url.set_fragment(None));
            Ok(Self { url, login: Some(login).filter(|(user, password)| user.len() + password.len() > 0) })
        })
    }

    pub fn shown(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    /// Its path, which may hold its time as a file's does.
    pub fn path(&self) -> PathBuf {
        decoded(self.url.path()).into()
    }

    fn authorization(&self, refusal: &HeaderMap) -> Result<String> {
        let (username, password) = self.login.as_ref().context("it needs a login: put that in the URL")?;
        let offers = refusal.get_all("WWW-Authenticate").iter().filter_map(|value| value.to_str().ok());
        let offers = offers.filter_map(|value| http_auth::parse_challenges(value).ok()).flatten();
        let Some(mut digest) = offers.filter_map(|offer| DigestClient::try_from(&offer).ok()).next() else {
            return Ok(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))));
        };
        let uri = &self.url[Position::BeforePath..];
        let parameters =
            http_auth::PasswordParams { username, password, uri, method: "GET", body: Some(&[]) };
        digest.respond(&parameters).ok().context("the login cannot be sent as a digest")
    }

    pub fn request(&self) -> Result<Download> {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = ureq::Agent::config_builder().tls_config(tls).http_status_as_error(false);
        let config = config.timeout_connect(Some(Duration::from_secs(30))).timeout_per_read(Some(PATIENCE));
        let agent = config.redirect_auth_headers(RedirectAuthHeaders::SameHost).build().new_agent();
        let get = || agent.get(self.url.as_str()).header("Accept-Encoding", "identity");
        let quiet = |error| match error {
            // These quote an address.
            ureq::Error::BadUri(_) | ureq::Error::Protocol(_) => {
                anyhow!("the server's reply or redirect is not valid")
            }
            error => error.into(),
        };
        let mut response = get().call().map_err(quiet)?;
        // The password goes in the clear only to a server that takes no digest.
        if response.status() == 401 || response.status() == 403 && self.login.is_some() {
            response = get()
                .header("Authorization", self.authorization(response.headers())?)
                .call()
                .map_err(quiet)?;
        }
        match response.status().as_u16() {
            200 => Ok(Download(response)),
            401 => bail!("the server refuses the login"),
            _ => bail!("the server answers {}", response.status()),
        }
    }
}

/// A reply whose body is yet to be read.
pub struct Download(Response<ureq::Body>);

/// It has no name in any folder, so not even a crash leaves it behind.
pub struct Downloaded(File);

impl Downloaded {
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

impl Download {
    /// The name that the server suggests.
    pub fn name(&self) -> Option<PathBuf> {
        let value = self.0.headers().get("Content-Disposition")?.to_str().ok()?;
        let name = value.split(';').find_map(|field| field.trim().strip_prefix("filename="))?;
        Some(Path::new("/").join(Path::new(name.trim_matches('"')).file_name()?))
    }

    /// It may take the `budget`, and half of what the disk has to spare, as its index needs room too.
    pub fn save(self, folder: &Path, budget: u64) -> Result<Downloaded> {
        let spare = Disk::of(folder).map_or(u64::MAX, |disk| disk.free.saturating_sub(disk.headroom) / 2);
        let (most, remedy) = (
            budget.min(spare),
            if spare < budget { "free some space on the disk" } else { "raise retention.max_bytes" },
        );
        let too_large =
            || format!("it is larger than the {} that there is room for: {remedy}", ByteSize(most));
        let body = self.0.into_body();
        ensure!(body.content_length().unwrap_or(0) <= most, too_large());
        let bar = progress::bar("{bytes}/{total_bytes}").with_message("Downloading");
        bar.set_length(body.content_length().unwrap_or(most));
        let mut file = tempfile::tempfile_in(folder)?;
        let bytes = io::copy(&mut bar.wrap_read(body.into_reader().take(most.saturating_add(1))), &mut file)?;
        ensure!(bytes <= most, too_large());
        Ok(Downloaded(file))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn no_password_or_query_is_shown_however_it_is_written(
            scheme in "https?|HTTP|rtsp|ftp",
            parts in prop::collection::vec("[0-9:/?#@%\\\\ ]{0,3}", 3),
        ) {
            let text = format!("{scheme}://me:{}hunter{}hunter{}@nvr/a.mp4?token=hunter", parts[0], parts[1], parts[2]);
            let shown = match Address::parse(Path::new(&text)).unwrap() {
                Ok(address) => format!("{} {}", address.shown(), address.path().display()),
                Err(error) => format!("{error:#}"),
            };
            prop_assert!(!shown.contains("hunter"), "{shown}");
        }
    }
}
