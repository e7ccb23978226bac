//! Keeps what is secret in a camera's settings out of replies, and away from any host that it was not meant for.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use crate::api::{Body, Problem};
use crate::config::{CameraSettings, parse_url, take_login};

const MASK: &str = "***";

/// Some cameras take their password in the path or the query, and UniFi's path is a random token.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)((?:pas|pw|token|key|secret|auth)\w*=)[^&]+|[a-z0-9]{16,}").expect("valid")
});

/// Reads a request, without quoting a value of the wrong type: it may be a password.
pub fn read<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    body.parse().map_err(|problem| match problem.message.split_once("invalid type: ") {
        Some((field, rest)) => {
            let expected = rest.rsplit_once(", expected").map_or("", |(_, expected)| expected);
            Problem::invalid(format!("{field}invalid type, expected{expected}"))
        }
        None => problem,
    })
}

fn remote(source: &str) -> Option<Url> {
    Url::parse(source).ok().filter(|url| matches!(url.scheme(), "rtsp" | "rtsps" | "http" | "https"))
}

fn masked_url(source: &str, password: Option<&str>) -> String {
    let Some(url) = remote(source) else { return source.into() };
    let mut rest = url[Position::BeforePath..].to_owned();
    if let Some(password) = password.filter(|password| !password.is_empty()) {
        rest = rest.replace(password, MASK);
    }
    format!("{}{}", &url[..Position::BeforePath], SECRET.replace_all(&rest, format!("${{1}}{MASK}")))
}

/// What a reply may show.
pub fn masked(stored: &CameraSettings) -> CameraSettings {
    let mut shown = CameraSettings { password: None, ..stored.clone() };
    shown.sources().for_each(|source| *source = masked_url(source, stored.password.as_deref()));
    shown
}

/// Where a password goes. `video_source` gets it only on the host of `source`.
fn recipients(settings: &CameraSettings) -> Vec<(String, Option<String>)> {
    let urls = Vec::from_iter(settings.clone().sources().filter_map(|source| remote(source)));
    let recipient =
        |url: &Url| (url[..Position::BeforePath].to_lowercase(), settings.certificate_sha256.clone());
    urls.iter().filter(|url| url.host() == urls[0].host()).map(recipient).collect()
}

/// Moves a login that stands in a URL to its own keys, which win.
fn take_logins(settings: &mut CameraSettings) -> Result<(), Problem> {
    let (mut logins, mut first_host) = (Vec::new(), None);
    for source in settings.sources() {
        *source = source.trim().into();
        let scheme = source.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        if scheme.is_some_and(|scheme| ["rtsp", "rtsps", "http", "https"].contains(&scheme.as_str())) {
            let mut url = parse_url(source).map_err(|why| {
                Problem::invalid(why.replace("in password_file", "as the camera's password"))
            })?;
            let (host, login) = (url.host_str().map(str::to_lowercase), take_login(&mut url));
            let is_elsewhere = *first_host.get_or_insert(host.clone()) != host;
            if login != (None, None) {
                if is_elsewhere || logins.last().is_some_and(|other| *other != login) {
                    return Err(Problem::invalid(
                        "only the settings file can give video_source a login of its own",
                    ));
                }
                logins.push(login);
            }
            *source = url.into();
        }
    }
    let (username, password) = logins.pop().unwrap_or_default();
    settings.username = settings.username.take().filter(|name| !name.is_empty()).or(username);
    settings.password = settings.password.take().or(password.map(|password| password.0));
    Ok(())
}

/// Fills in what `given` leaves to be kept from the `stored` settings.
pub fn completed(given: &CameraSettings, stored: Option<&CameraSettings>) -> Result<CameraSettings, Problem> {
    let (mut new, mut stored) = (given.clone(), stored.cloned().unwrap_or_default());
    take_logins(&mut new)?;
    let is_same_certificate = new.certificate_sha256 == stored.certificate_sha256;
    let password = stored.password.clone().filter(|password| !password.is_empty());
    let old_sources = Vec::from_iter(stored.sources().map(|source| source.clone()));
    // The two URLs may look alike once they are masked, so each tries its own first.
    for (index, source) in new.sources().enumerate().filter(|(_, source)| source.contains(MASK)) {
        let mut candidates = old_sources.get(index).into_iter().chain(&old_sources);
        let old =
            candidates.find(|old| is_same_certificate && masked_url(old, password.as_deref()) == *source);
        *source = old.cloned().ok_or(Problem::invalid(format!(
            "the URL has {MASK} in place of a secret, which is kept only while the URL and the certificate stay the \
             same: give the URL in full"
        )))?;
    }
    if new.username.is_none() && new.password.as_ref().is_some_and(|password| !password.is_empty()) {
        return Err(Problem::invalid("a password needs a username"));
    }
    if new.username.is_some() && new.password.is_none() && password.is_some() {
        let known = recipients(&stored);
        if !recipients(&new).iter().all(|recipient| known.contains(recipient)) {
            return Err(Problem::invalid(
                "the camera's address or certificate has changed, so give its password again",
            ));
        }
        new.password = password;
    }
    new.zones = new.zones.or(stored.zones);
    Ok(new)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn settings(keys: Value) -> CameraSettings {
        serde_json::from_value(keys).unwrap()
    }

    #[test]
    fn a_password_is_kept_only_for_where_it_went_before() {
        let stored =
            completed(&settings(json!({ "source": " rtsps://me:p%40ss@cam.test/1" })), None).unwrap();
        assert_eq!(json!(masked(&stored)), json!({ "source": "rtsps://cam.test/1", "username": "me" }));
        let password = |keys| completed(&settings(keys), Some(&stored)).map(|new| new.password);
        for source in ["rtsps://cam.test/1", "RTSPS://Cam.test/2?a=b"] {
            assert_eq!(password(json!({ "source": source, "username": "me" })), Ok(Some("p@ss".into())));
        }
        for source in ["rtsp://cam.test/1", "rtsps://cam.test:8554/1", "rtsps://cam.test@other.test/1"] {
            assert!(password(json!({ "source": source, "username": "me" })).is_err(), "{source}");
            let again = json!({ "source": source, "username": "me", "password": "new" });
            assert_eq!(password(again), Ok(Some("new".into())));
        }
        let pinned = json!({ "source": "rtsps://cam.test/1", "username": "me", "certificate_sha256": "00" });
        assert!(password(pinned).is_err());
        assert_eq!(password(json!({ "source": "rtsp://other.test/1" })), Ok(None));

        // A second stream on another host never had it, and so cannot be a way to it.
        let two = json!({ "source": "rtsps://cam.test/1", "video_source": "rtsp://other.test/1", "username": "me" });
        let two = completed(&settings(two), Some(&stored)).unwrap();
        assert_eq!(two.camera().unwrap().video_source.unwrap().remote().unwrap().1.password, None);
        assert!(
            completed(&settings(json!({ "source": "rtsp://other.test/1", "username": "me" })), Some(&two))
                .is_err()
        );
    }

    #[test]
    fn the_usual_paths_are_shown_and_the_secrets_in_others_are_not() {
        for (path, shown) in [
            ("Streaming/Channels/102", None),
            ("h264Preview_01_sub", None),
            ("cam/realmonitor?channel=1&subtype=1", None),
            ("fD6ouM72bWoFijxK?enableSrtp", Some("***?enableSrtp")),
            (
                "videostream.cgi?loginuse=me&loginpas=hunter2&rate=0",
                Some("videostream.cgi?loginuse=me&loginpas=***&rate=0"),
            ),
            ("user=admin_password=hunter2_channel=1", Some("user=admin_password=***")),
            ("me/p4ss/1", Some("me/***/1")),
        ] {
            let masked = masked_url(&format!("rtsp://cam.test/{path}"), Some("p4ss"));
            assert_eq!(masked, format!("rtsp://cam.test/{}", shown.unwrap_or(path)));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn settings_that_are_sent_back_as_shown_stay_as_they_are(path in "[!-\"$-)+-~]{0,30}", token in "[A-Z]{8,20}") {
            let source = format!("rtsp://cam.test/{path}?a=1&token={token}");
            let stored = completed(&settings(json!({ "source": source, "username": "me", "password": token })), None).unwrap();
            let mut shown = masked(&stored);
            prop_assert!(!json!(shown).to_string().contains(&token));
            prop_assert!(completed(&shown, Some(&stored)) == Ok(stored.clone()));
            shown.source = shown.source.map(|source| source.replace("cam.test", "other.test"));
            shown.password = Some("new".into());
            prop_assert!(completed(&shown, Some(&stored)).is_err());
        }
    }
}
