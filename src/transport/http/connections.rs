//! Bounds the connections, so that a client that leaks them cannot take the descriptors that recording needs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::middleware::map_response;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::timeout;

use super::response::protect;
use crate::api::{Caller, Code, Problem};

const MOST_SERVED: usize = 256;
/// So many more are told why they are refused. The rest are closed.
const MOST_REFUSED: usize = 64;
/// How long a client may take over a request's head or its body, or leave a reply unread.
pub const IDLE: Duration = Duration::from_secs(60);
const PROBE_EVERY: Duration = Duration::from_secs(15);
const TIME_TO_REFUSE: Duration = Duration::from_secs(2);

/// Each request carries its own as an extension.
pub struct Connection {
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// Set once its user has been let in.
    pub admitted: OnceCell<Caller>,
    idle: Duration,
}

impl Connection {
    /// `None` if the body is cut short, or has more than `most` bytes. With one left unread, the connection closes.
    pub async fn read(&self, body: Body, most: usize) -> Result<Option<Bytes>, Problem> {
        let late = format!("the request's body did not arrive within {:?}", self.idle);
        timeout(self.idle, to_bytes(body, most))
            .await
            .map(Result::ok)
            .map_err(|_| Problem::new(Code::InvalidRequest, late))
    }
}

/// Ends a connection whose client has vanished or stopped reading, such as a phone in the middle of a clip.
fn give_up_on_silence(stream: &TcpStream, idle: Duration) -> rustix::io::Result<()> {
    sockopt::set_tcp_user_timeout(stream, idle.as_millis() as u32)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, PROBE_EVERY)?;
    sockopt::set_tcp_keepintvl(stream, PROBE_EVERY)
}

async fn converse(stream: TcpStream, router: Router, idle: Duration, keep_alive: bool) {
    // Each of these fails only when the client has gone.
    let (Ok(client), Ok(server)) = (stream.peer_addr(), stream.local_addr()) else { return };
    let _ = give_up_on_silence(&stream, idle);
    let connection = Arc::new(Connection { client, server, admitted: OnceCell::new(), idle });
    let router = router.layer(Extension(connection)).layer(map_response(protect));
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(idle)
        .keep_alive(keep_alive)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await;
}

pub async fn serve(mut listener: TcpListener, router: Router, idle: Duration) {
    let served = Arc::new(Semaphore::new(MOST_SERVED));
    let refused = Arc::new(Semaphore::new(MOST_REFUSED));
    let busy = Router::new().fallback(async || {
        Problem::new(Code::Busy, format!("too many connections: the limit is {MOST_SERVED}"))
    });
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        if let Ok(permit) = served.clone().try_acquire_owned() {
            let conversation = converse(stream, router.clone(), idle, true);
            tokio::spawn(async move {
                conversation.await;
                drop(permit);
            });
        } else if let Ok(permit) = refused.clone().try_acquire_owned() {
            let conversation = timeout(TIME_TO_REFUSE, converse(stream, busy.clone(), idle, false));
            tokio::spawn(async move {
                let _ = conversation.await;
                drop(permit);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use axum::extract::Request;

    use super::*;

    #[tokio::test]
    async fn a_client_that_stalls_at_any_point_is_closed() {
        let router = Router::new().fallback(
            async |Extension(connection): Extension<Arc<Connection>>, request: Request| {
                connection.read(request.into_body(), 999).await.map(|_| vec![0; 32 << 20])
            },
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        for sent in [
            "",
            "POST / HTTP/1.1\r\nContent-Le",
            "POST / HTTP/1.1\r\nContent-Length: 100\r\n\r\n{",
            "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n",
            // Whole, but its reply is never read.
            "GET / HTTP/1.1\r\n\r\n",
        ] {
            let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            client.write_all(sent.as_bytes()).unwrap();
            let conversation = converse(
                listener.accept().await.unwrap().0,
                router.clone(),
                Duration::from_millis(200),
                true,
            );
            assert!(timeout(IDLE, conversation).await.is_ok(), "{sent:?} holds its connection");
        }
    }
}
