//! An RTSP camera on loopback, and a cable to it that can go quiet or spoil its timing.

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
