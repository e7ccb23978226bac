//! An RTSP camera on loopback, a cable to it that can go quiet or spoil its timing, and a fussy front for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use gstreamer::{self as gst, glib};
use gstreamer_rtsp_server::{self as server, prelude::*};

/// Plays an H.264 MP4 file from its start to each client, at `/stream`.
pub struct Camera {
    pub port: u16,
    main_loop: glib::MainLoop,
}

impl Camera {
    pub fn start(video: &Path, login: Option<(&str, &str)>) -> Self {
        Self::start_with(video, login, |_, _| {})
    }

    pub fn start_with(
        video: &Path,
        login: Option<(&str, &str)>,
        adjust: impl FnOnce(&server::RTSPServer, &server::RTSPMediaFactory),
    ) -> Self {
        gst::init().unwrap();
        let (rtsp, factory, context) =
            (server::RTSPServer::new(), server::RTSPMediaFactory::new(), glib::MainContext::new());
        rtsp.set_address("127.0.0.1");
        rtsp.set_service("0");
        factory.set_launch(&format!(
            "( filesrc location=\"{}\" ! qtdemux ! h264parse ! rtph264pay name=pay0 )",
            video.display()
        ));
        if let Some((user, password)) = login {
            let auth = server::RTSPAuth::new();
            let token =
                server::RTSPToken::builder().field(server::RTSP_TOKEN_MEDIA_FACTORY_ROLE, "viewer").build();
            auth.add_basic(server::RTSPAuth::make_basic(user, password).as_str(), &token);
            rtsp.set_auth(Some(&auth));
            let role = gst::Structure::builder("viewer")
                .field(server::RTSP_PERM_MEDIA_FACTORY_ACCESS, true)
                .field(server::RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, true);
            factory.add_role_from_structure(&role.build());
        }
        adjust(&rtsp, &factory);
        rtsp.mount_points().unwrap().add_factory("/stream", factory);
        rtsp.attach(Some(&context)).unwrap();
        let camera =
            Self { port: rtsp.bound_port() as u16, main_loop: glib::MainLoop::new(Some(&context), false) };
        let main_loop = camera.main_loop.clone();
        thread::spawn(move || main_loop.run());
        camera
    }
}

impl Drop for Camera {
    fn drop(&mut self) {
        self.main_loop.quit();
    }
}

/// What becomes of a camera's video on its way.
#[derive(Clone, Copy)]
pub struct Fault {
    /// For how long a connection's first packet is held up.
    pub delay: Duration,
    /// From an RTP timestamp counted from the first, in 90,000ths of a second, to the one that is sent.
    pub stamp: Option<fn(u32) -> u32>,
}

impl Fault {
    pub const NONE: Self = Self { delay: Duration::ZERO, stamp: None };
}

pub struct Cable {
    pub port: u16,
    quiet: Arc<AtomicBool>,
}

/// RTP travels between RTSP's text, each packet after `$`, its channel and its length.
fn carry(from: &TcpStream, mut to: &TcpStream, fault: Fault, quiet: &AtomicBool) -> std::io::Result<()> {
    let (mut from, mut first) = (BufReader::new(from), None);
    loop {
        let text = from.fill_buf()?.iter().take_while(|byte| **byte != b'$').count();
        let mut bytes = vec![0; if text > 0 { text } else { 4 }];
        from.read_exact(&mut bytes)?;
        if text > 0 && fault.stamp.is_some() {
            // A live camera does not say where its timestamps start and end, so these headers are misspelt.
            let said = String::from_utf8_lossy(&bytes);
            bytes = said
                .replace("Range:", "Xange:")
                .replace("a=range", "a=xange")
                .replace("RTP-Info", "XTP-Info")
                .into();
        } else if text == 0 {
            bytes.resize(4 + usize::from(u16::from_be_bytes([bytes[2], bytes[3]])), 0);
            from.read_exact(&mut bytes[4..])?;
            if bytes[1] == 0 {
                let stamp = u32::from_be_bytes(bytes[8..12].try_into().unwrap());
                let first = *first.get_or_insert_with(|| (thread::sleep(fault.delay), stamp).1);
                let sent = fault.stamp.map_or(stamp, |warp| warp(stamp.wrapping_sub(first)));
                bytes[8..12].copy_from_slice(&sent.to_be_bytes());
            }
        }
        if !quiet.load(Ordering::Relaxed) {
            to.write_all(&bytes)?;
        }
    }
}

impl Cable {
    pub fn to(camera: &Camera, fault: Fault) -> Self {
        let (listener, far_end) = (TcpListener::bind("127.0.0.1:0").unwrap(), camera.port);
        let cable = Self { port: listener.local_addr().unwrap().port(), quiet: Arc::default() };
        let quiet = cable.quiet.clone();
        thread::spawn(move || {
            for near in listener.incoming().map_while(Result::ok) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", far_end)) else { return };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let quiet = quiet.clone();
                    thread::spawn(move || (carry(&from, &to, fault, &quiet), to.shutdown(Shutdown::Both)));
                }
            }
        });
        cable
    }

    /// While quiet, connections stay up but nothing gets through.
    pub fn set_quiet(&self, quiet: bool) {
        self.quiet.store(quiet, Ordering::Relaxed);
    }
}

/// How a camera is fussier than GStreamer's server.
#[derive(Clone, Copy)]
pub enum Fuss {
    /// It fails a request for any track but the first.
    SideTracks,
    /// It takes only a SHA-256 digest of `me` and `p@ss`, with a nonce for each connection, and with `qop` or without.
    Sha256 { qop: bool },
}

impl Fuss {
    /// The status and headers with which a request is turned away, if it is.
    pub fn refusal(self, request: &str, nonce: u16) -> Option<String> {
        let Self::Sha256 { qop } = self else {
            return request.contains("/stream=1 ").then(|| "500 Internal Server Error".into());
        };
        let hash = |text: String| {
            glib::compute_checksum_for_data(glib::ChecksumType::Sha256, text.as_bytes()).unwrap()
        };
        let field = |name: &str| {
            let (_, rest) = request.split_once(&format!(" {name}=")).unwrap_or_default();
            rest.split([',', '\r']).next().unwrap().trim_matches('"')
        };
        let [method, uri] = [0, 1].map(|n| request.split(' ').nth(n).unwrap());
        let counted = if qop { format!("{}:{}:auth:", field("nc"), field("cnonce")) } else { String::new() };
        let right = hash(format!(
            "{}:{nonce}:{counted}{}",
            hash("me:cam:p@ss".into()),
            hash(format!("{method}:{uri}"))
        ));
        let offer = if qop { "algorithm=SHA-256, qop=\"auth\"" } else { "algorithm=\"SHA-256\"" };
        (field("response") != right || field("algorithm") != "SHA-256").then(|| {
            format!("401 Unauthorized\r\nWWW-Authenticate: Digest realm=\"cam\", nonce=\"{nonce}\", {offer}")
        })
    }

    fn screen(self, mut near: &TcpStream, mut far: &TcpStream) -> std::io::Result<()> {
        let (mut requests, nonce) = (BufReader::new(near), near.peer_addr()?.port());
        while let Some(first) = requests.fill_buf()?.first().copied() {
            if first == b'$' {
                let mut header = [0; 4];
                requests.read_exact(&mut header)?;
                requests.read_exact(&mut vec![0; u16::from_be_bytes([header[2], header[3]]).into()])?;
                continue;
            }
            let mut request = String::new();
            while requests.read_line(&mut request)? > 2 {}
            let sequence = request.lines().find(|line| line.starts_with("CSeq")).unwrap_or_default();
            match self.refusal(&request, nonce) {
                Some(refusal) => {
                    near.write_all(format!("RTSP/1.0 {refusal}\r\n{sequence}\r\n\r\n").as_bytes())?
                }
                None => far.write_all(request.as_bytes())?,
            }
        }
        Ok(())
    }

    /// Gives the port on which the camera is so.
    pub fn before(self, camera: &Camera) -> u16 {
        let (listener, far_end) = (TcpListener::bind("127.0.0.1:0").unwrap(), camera.port);
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for near in listener.incoming().map_while(Result::ok) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", far_end)) else { return };
                let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
                thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                thread::spawn(move || (self.screen(&near, &far), far.shutdown(Shutdown::Both)));
            }
        });
        port
    }
}
