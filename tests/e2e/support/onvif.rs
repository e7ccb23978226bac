//! An ONVIF device on loopback, written from the specification. It has two pictures, each in two sizes, and names a
//! host in its URLs that is not its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::*;
use gio::prelude::*;
use jiff::{Timestamp, ToSpan};

use super::rtsp::Fuss;

/// Nothing listens there.
const WRONG_HOST: &str = "127.0.0.9";
const DEVICE: &str = "http://www.onvif.org/ver10/device/wsdl";
const MEDIA: &str = "http://www.onvif.org/ver10/media/wsdl";
const MEDIA2: &str = "http://www.onvif.org/ver20/media/wsdl";
/// Each profile's token, picture, encoding and width.
const PROFILES: [(&str, u8, &str, u32); 4] = [
    ("main&amp;1", 1, "H265", 2560),
    ("sub1", 1, "H264", 640),
    ("main2", 2, "H264", 1920),
    ("sub2", 2, "JPEG", 640),
];

/// All take the login `me` and `p@ss`.
#[derive(Clone, Copy, PartialEq)]
pub enum Make {
    /// It has Media2, and takes only an HTTP digest.
    Modern,
    /// It has no GetServices and no Media2, and takes only a token, by a clock that is years behind.
    Old,
    /// It offers a digest, but that is for its web pages' users: ONVIF's must send a token.
    TwoFaced,
}

pub struct Device {
    pub port: u16,
    /// How many wrong passwords it has been sent.
    pub wrong: Arc<AtomicUsize>,
}

fn inside<'a>(xml: &'a str, name: &str) -> &'a str {
    let before = xml.split_once(&format!("</{name}>")).unwrap_or_default().0;
    before.rsplit('>').next().unwrap()
}

fn fault(code: &str) -> (String, String) {
    let body = format!(
        "<e:Fault><e:Code><e:Value>e:Sender</e:Value><e:Subcode><e:Value>ter:{code}</e:Value></e:Subcode></e:Code>\
         <e:Reason><e:Text xml:lang=\"en\">No</e:Text></e:Reason></e:Fault>"
    );
    ("400 Bad Request".into(), body)
}

fn profile((token, picture, encoding, width): (&str, u8, &str, u32), is_media2: bool) -> String {
    let source = format!("<tt:Name>lens</tt:Name><tt:SourceToken>picture{picture}</tt:SourceToken>");
    let encoder = format!(
        "<tt:Name>encoder</tt:Name><tt:Encoding>{encoding}</tt:Encoding>\
         <tt:Resolution><tt:Width>{width}</tt:Width><tt:Height>{}</tt:Height></tt:Resolution>",
        width * 9 / 16
    );
    let parts = match (is_media2, encoding) {
        (true, _) => format!(
            "<m:Configurations><m:VideoSource>{source}</m:VideoSource><m:VideoEncoder>{encoder}</m:VideoEncoder></m:Configurations>"
        ),
        (false, "H265") => format!("<tt:VideoSourceConfiguration>{source}</tt:VideoSourceConfiguration>"),
        (false, _) => format!(
            "<tt:VideoSourceConfiguration>{source}</tt:VideoSourceConfiguration>\
             <tt:VideoEncoderConfiguration>{encoder}</tt:VideoEncoderConfiguration>"
        ),
    };
    format!("<m:Profiles token=\"{token}\"><m:Name>{token}</m:Name>{parts}</m:Profiles>")
}

impl Make {
    fn now(self) -> Timestamp {
        Timestamp::now() - if self == Self::Old { 50_000.hours() } else { 0.hours() }
    }

    fn takes_token(self, body: &str) -> bool {
        let (nonce, created) =
            (BASE64_STANDARD.decode(inside(body, "Nonce")).unwrap(), inside(body, "Created"));
        let right = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&nonce, created.as_bytes(), b"p@ss"].concat());
        self != Self::Modern
            && inside(body, "Username") == "me"
            && inside(body, "Password") == BASE64_STANDARD.encode(right)
            && created.parse::<Timestamp>().unwrap().duration_since(self.now()).as_secs().abs() < 300
    }

    /// The status with any headers, and what the SOAP body holds.
    fn answer(self, head: &str, body: &str, rtsp_port: u16, wrong: &AtomicUsize) -> (String, String) {
        assert!(!head.contains("p@ss") && !head.contains("Basic") && !body.contains("p@ss"));
        let path = head.split(' ').nth(1).unwrap();
        let namespace = match path {
            "/onvif/device_service" => DEVICE,
            "/media" => MEDIA,
            "/media2" => MEDIA2,
            _ => return ("404 Not Found".into(), String::new()),
        };
        let action =
            body.split_once("Body><").unwrap().1.split_once(&format!(" xmlns=\"{namespace}\"")).unwrap().0;
        let challenge = Fuss::Sha256 { qop: true }.refusal(head, 1);
        let is_known = self == Self::Modern && challenge.is_none() || self.takes_token(body);
        if action != "GetSystemDateAndTime" && !is_known {
            wrong.fetch_add(
                usize::from(head.contains("Digest ") || body.contains("UsernameToken")),
                Ordering::Relaxed,
            );
            let challenge = Fuss::Sha256 { qop: true }.refusal("POST / ", 1).unwrap();
            return if self == Self::Old { fault("NotAuthorized") } else { (challenge, String::new()) };
        }
        let fields = match (action, namespace) {
            ("GetSystemDateAndTime", DEVICE) => self.now().strftime(
                "<m:SystemDateAndTime><tt:UTCDateTime><tt:Time><tt:Hour>%-H</tt:Hour><tt:Minute>%-M</tt:Minute>\
                 <tt:Second>%-S</tt:Second></tt:Time><tt:Date><tt:Year>%Y</tt:Year><tt:Month>%-m</tt:Month>\
                 <tt:Day>%-d</tt:Day></tt:Date></tt:UTCDateTime></m:SystemDateAndTime>",
            ).to_string(),
            ("GetServices", DEVICE) if self != Self::Old => [(MEDIA, "media"), (MEDIA2, "media2")]
                .map(|(namespace, path)| format!(
                    "<m:Service><m:Namespace>{namespace}</m:Namespace><m:XAddr>http://{WRONG_HOST}:9/{path}</m:XAddr></m:Service>"
                ))
                .concat(),
            ("GetCapabilities", DEVICE) => format!(
                "<m:Capabilities><tt:Media><tt:XAddr>http://{WRONG_HOST}:9/media</tt:XAddr></tt:Media></m:Capabilities>"
            ),
            ("GetProfiles", MEDIA) => PROFILES.map(|one| profile(one, false)).concat(),
            ("GetProfiles", MEDIA2) if body.contains("<Type>") => PROFILES.map(|one| profile(one, true)).concat(),
            ("GetStreamUri", _) => {
                let number = PROFILES.iter().position(|(token, ..)| *token == inside(body, "ProfileToken")).unwrap();
                let url = format!("rtsp://{WRONG_HOST}:{rtsp_port}/stream?profile={number}&amp;unicast=true");
                match namespace {
                    MEDIA if body.contains("RTP-Unicast") => format!("<m:MediaUri><tt:Uri>{url}</tt:Uri></m:MediaUri>"),
                    MEDIA2 if inside(body, "Protocol") == "RTSP" => format!("<m:Uri>{url}</m:Uri>"),
                    _ => return fault("InvalidArgVal"),
                }
            }
            _ => return fault("ActionNotSupported"),
        };
        (
            "200 OK".into(),
            format!("<m:{action}Response xmlns:m=\"{namespace}\">{fields}</m:{action}Response>"),
        )
    }

    fn serve(self, from: impl Read, mut to: impl Write, rtsp_port: u16, wrong: &AtomicUsize) -> Option<()> {
        let (mut from, mut head) = (BufReader::new(from), String::new());
        while from.read_line(&mut head).ok()? > 2 {}
        let length = head.to_lowercase().split_once("content-length: ")?.1.lines().next()?.parse().unwrap();
        let mut body = String::new();
        from.take(length).read_to_string(&mut body).ok()?;
        let (status, reply) = self.answer(&head, &body, rtsp_port, wrong);
        let xml = format!(
            "<?xml version=\"1.0\"?>\r\n<e:Envelope xmlns:e=\"http://www.w3.org/2003/05/soap-envelope\" \
             xmlns:tt=\"http://www.onvif.org/ver10/schema\"><e:Body>{reply}</e:Body></e:Envelope>"
        );
        let reply =
            format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{xml}", xml.len());
        to.write_all(reply.as_bytes()).ok()
    }

    /// Its streams are on `rtsp_port`. With `tls`, the files of its certificate and key.
    pub fn start(self, rtsp_port: u16, tls: Option<[PathBuf; 2]>) -> Device {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let device = Device { port: listener.local_addr().unwrap().port(), wrong: Arc::default() };
        let wrong = device.wrong.clone();
        thread::spawn(move || {
            for caller in listener.incoming().map_while(Result::ok) {
                let (wrong, tls) = (wrong.clone(), tls.clone());
                thread::spawn(move || {
                    let Some([certificate, key]) = tls else {
                        return self.serve(&caller, &caller, rtsp_port, &wrong);
                    };
                    let plain = gio::Socket::from_fd(OwnedFd::from(caller))
                        .unwrap()
                        .connection_factory_create_connection();
                    let certificate = gio::TlsCertificate::from_files(certificate, key).unwrap();
                    let caller = gio::TlsServerConnection::new(&plain, Some(&certificate)).unwrap();
                    self.serve(
                        caller.input_stream().into_read(),
                        caller.output_stream().into_write(),
                        rtsp_port,
                        &wrong,
                    )
                });
            }
        });
        device
    }
}
