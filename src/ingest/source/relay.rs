//! Reaches the cameras that GStreamer cannot, through a relay on loopback that passes their video on as it is.
//!
//! GStreamer computes only MD5 digests, and for RTSP those without `qop`. A camera may tie its challenge to the
//! connection, whose replies rtspsrc shows to nobody. And its HTTP source cannot be given one certificate to accept.

use std::cell::RefCell;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::select;
use futures_util::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use gio::prelude::*;
use gstreamer::glib;
use http_auth::digest::{Algorithm, DigestClient};
use url::{Position, Url};

use super::network::{self, dial, until};
use crate::config::Login;
use crate::sync::Stop;

const LONGEST_MESSAGE: usize = 1 << 18;

/// A request or a reply, or with no head a packet of video between them.
struct Message {
    head: Vec<String>,
    body: Vec<u8>,
}

impl Message {
    async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> Result<Self> {
        let mut message = Self { head: Vec::new(), body: Vec::new() };
        let length = if from.fill_buf().await?.first() == Some(&b'$') {
            message.body.resize(4, 0);
            from.read_exact(&mut message.body).await?;
            u16::from_be_bytes([message.body[2], message.body[3]]).into()
        } else {
            let mut from = from.take(LONGEST_MESSAGE as u64);
            loop {
                let mut line = Vec::new();
                ensure!(from.read_until(b'\n', &mut line).await? > 0, "the connection was closed");
                match String::from_utf8_lossy(&line).trim_end() {
                    "" => break,
                    line => message.head.push(line.into()),
                }
            }
            message.values("Content-Length").next().map_or(Ok(0), str::parse)?
        };
        ensure!(length <= LONGEST_MESSAGE, "a message is too long");
        let start = message.body.len();
        message.body.resize(start + length, 0);
        from.read_exact(&mut message.body[start..]).await?;
        Ok(message)
    }

    async fn write(mut self, to: &gio::SocketConnection) -> Result<()> {
        if !self.head.is_empty() {
            self.body.splice(..0, (self.head.join("\r\n") + "\r\n\r\n").into_bytes());
        }
        let written = to.output_stream().write_all_future(self.body, glib::Priority::DEFAULT).await;
        written
            .map_or_else(|(_, error)| Some(error), |(.., error)| error)
            .map_or(Ok(()), |error| Err(error.into()))
    }

    fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.head.iter().filter_map(move |line| value_of(line, name))
    }

    /// The strongest digest that this reply asks for.
    fn challenge(&self) -> Option<DigestClient> {
        let offers =
            self.values("WWW-Authenticate").filter_map(|value| http_auth::parse_challenges(value).ok());
        let digests = offers.flatten().filter_map(|offer| DigestClient::try_from(&offer).ok());
        digests.max_by_key(|digest| digest.algorithm() != Algorithm::Md5)
    }
}

fn value_of<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_once(':').filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

fn reader(connection: &gio::SocketConnection) -> impl AsyncBufRead + Unpin + use<> {
    connection.input_stream().into_async_buf_read(1 << 16)
}

fn is_http(url: &Url) -> bool {
    url.scheme().starts_with("http")
}

/// What a request for this URL names.
fn target(url: &Url) -> &str {
    if is_http(url) { &url[Position::BeforePath..] } else { url.as_str() }
}

fn host(url: &Url) -> String {
    format!("Host: {}", url.authority())
}

/// Asks with no password, since a camera locks an account after a few wrong digests.
async fn challenge_of(url: &Url, login: &Login) -> Option<DigestClient> {
    let camera = dial(url, login).await.ok()?;
    let head = match is_http(url) {
        true => vec![format!("GET {} HTTP/1.1", target(url)), host(url), "Connection: close".into()],
        false => vec![format!("DESCRIBE {url} RTSP/1.0"), "CSeq: 1".into(), "Accept: application/sdp".into()],
    };
    Message { head, body: Vec::new() }.write(&camera).await.ok()?;
    Message::read(&mut reader(&camera)).await.ok()?.challenge()
}

struct Signer {
    url: Url,
    /// What a request to the relay names in place of the camera's URL.
    local: String,
    login: Login,
    password: String,
    digest: RefCell<Option<DigestClient>>,
}

impl Signer {
    fn sign(&self, mut request: Message) -> Result<Message> {
        let Some(first) = request.head.first_mut().filter(|first| !first.starts_with("RTSP/")) else {
            return Ok(request);
        };
        *first = first.replacen(&self.local, target(&self.url), 1);
        let (method, uri) = first.split_once(' ').context("a request has no URL")?;
        let (uri, username) =
            (uri.split(' ').next().unwrap_or(uri), self.login.username.as_deref().unwrap_or(""));
        let mut signature = None;
        if let Some(digest) = self.digest.borrow_mut().as_mut() {
            let parameters =
                http_auth::PasswordParams { username, password: &self.password, uri, method, body: None };
            let mut value = digest.respond(&parameters).map_err(|error| anyhow!(error))?;
            // Hikvision's cameras ask for SHA-256 with no `qop`, and the library then leaves its name out.
            value += match (digest.rfc2069_compat(), digest.algorithm()) {
                (true, Algorithm::Sha256) => ", algorithm=SHA-256",
                (true, Algorithm::Sha512Trunc256) => ", algorithm=SHA-512-256",
                _ => "",
            };
            signature = Some(format!("Authorization: {value}"));
        }
        if signature.is_some() {
            request.head.retain(|line| value_of(line, "Authorization").is_none());
        }
        for line in request.head.iter_mut().filter(|line| value_of(line, "Host").is_some()) {
            *line = host(&self.url);
        }
        request.head.extend(signature);
        Ok(request)
    }

    /// rtspsrc sends a refused request again by itself, and by then the challenge is known.
    async fn carry(&self, player: &gio::SocketConnection) -> Result<()> {
        let mut requests = reader(player);
        player.socket().set_timeout(1);
        let first = Message::read(&mut requests).await?;
        // Any local user can connect, but only the pipeline knows the whole URL.
        ensure!(
            first.head.first().is_some_and(|line| line.contains(&self.local)),
            "a stranger called the relay"
        );
        let camera = dial(&self.url, &self.login).await.map_err(|cause| anyhow!("{cause:?}"))?;
        [player, &camera].iter().for_each(|connection| connection.socket().set_timeout(0));
        self.sign(first)?.write(&camera).await?;
        let up = async {
            loop {
                self.sign(Message::read(&mut requests).await?)?.write(&camera).await?;
            }
        };
        let down = async {
            if is_http(&self.url) {
                let (flags, priority) = (gio::OutputStreamSpliceFlags::NONE, glib::Priority::DEFAULT);
                player.output_stream().splice_future(&camera.input_stream(), flags, priority).await?;
                return Ok(());
            }
            let mut replies = reader(&camera);
            loop {
                let reply = Message::read(&mut replies).await?;
                if let Some(digest) = reply.challenge() {
                    self.digest.replace(Some(digest));
                }
                reply.write(player).await?;
            }
        };
        select(pin!(up), pin!(down)).await.factor_first().0
    }

    async fn serve(&self, listener: TcpListener) -> Result<()> {
        let players = gio::SocketListener::new();
        players.add_socket(&gio::Socket::from_fd(OwnedFd::from(listener))?, glib::Object::NONE)?;
        loop {
            let (player, _) = players.accept_future().await?;
            if let Err(error) = self.carry(&player).await {
                tracing::debug!("the relay hung up: {error:#}");
            }
            player.socket().shutdown(true, true).ok();
        }
    }
}

/// Runs until it is dropped.
pub struct Relay {
    pub url: String,
    stop: Arc<Stop>,
}

impl Relay {
    /// `None` if GStreamer can reach the camera by itself.
    pub fn if_needed(url: Url, login: &Login, stop: &Stop) -> Result<Option<Self>> {
        let http = is_http(&url);
        let digest = login.username.as_ref().and_then(|_| until(stop, challenge_of(&url, login))?);
        let beyond = |digest: &DigestClient| {
            digest.algorithm() != Algorithm::Md5 || !(http || digest.rfc2069_compat())
        };
        if !(digest.as_ref().is_some_and(beyond) || url.scheme() == "https" && login.has_own_trust()) {
            return Ok(None);
        }
        let listener = TcpListener::bind("127.0.0.1:0").context("cannot listen on loopback")?;
        let mut token = [0; 16];
        aws_lc_rs::rand::fill(&mut token).map_err(|_| anyhow!("there are no random numbers"))?;
        let scheme = if http { "http" } else { "rtsp" };
        let local = Url::parse(&format!("{scheme}://{}/{}", listener.local_addr()?, hex::encode(token)))?;
        let relay = Self { url: local.to_string(), stop: Arc::default() };
        let password = network::password(login)?.unwrap_or_default();
        // An HTTP challenge holds for any connection, and the HTTP source does not ask twice.
        let digest = RefCell::new(digest.filter(|_| http));
        let signer = Signer { url, local: target(&local).into(), login: login.clone(), password, digest };
        let stop = relay.stop.clone();
        thread::Builder::new().name("relay".into()).spawn(move || {
            if let Some(Err(error)) = until(&stop, signer.serve(listener)) {
                tracing::warn!("the relay to a camera failed: {error:#}");
            }
        })?;
        Ok(Some(relay))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stop.request();
    }
}
