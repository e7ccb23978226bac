//! Bounds the connections, so that a client that leaks them cannot take the descriptors that recording needs.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::response::refusal;
use crate::service::{Code, Problem};

const MOST_SERVED: usize = 256;
/// So many more are told why they are refused. The rest are closed.
const MOST_REFUSED: usize = 64;
const IDLE: Duration = Duration::from_secs(60);
const TIME_TO_REFUSE: Duration = Duration::from_secs(2);

/// Ends a connection whose client has vanished or stopped reading, such as a phone in the middle of a clip.
fn give_up_on_silence(stream: &TcpStream) -> rustix::io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, IDLE)?;
    sockopt::set_tcp_user_timeout(stream, 5 * IDLE.as_millis() as u32)
}

async fn converse(stream: TcpStream, router: Router, keep_alive: bool) {
    // Either fails only when the client has gone.
    let _ = give_up_on_silence(&stream);
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .keep_alive(keep_alive)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await;
}

pub async fn serve(mut listener: TcpListener, router: Router) {
    let [served, refused] = [MOST_SERVED, MOST_REFUSED].map(|most| Arc::new(Semaphore::new(most)));
    let busy = Router::new().fallback(async || {
        refusal(&Problem::new(Code::Busy, format!("too many connections: the limit is {MOST_SERVED}")))
    });
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        if let Ok(permit) = served.clone().try_acquire_owned() {
            let conversation = converse(stream, router.clone(), true);
            tokio::spawn(async move {
                conversation.await;
                drop(permit);
            });
        } else if let Ok(permit) = refused.clone().try_acquire_owned() {
            let conversation = tokio::time::timeout(TIME_TO_REFUSE, converse(stream, busy.clone(), false));
            tokio::spawn(async move {
                let _ = conversation.await;
                drop(permit);
            });
        }
    }
}
