//! Closes connections that never log in. rmqtt waits without end for a first packet, and each such connection holds
//! a descriptor that recording may need.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::net::{Shutdown, getpeername, getsockname, shutdown};
use rustix::process::{Resource, getrlimit};

use crate::sync::lock;

const SWEEP_EVERY: Duration = Duration::from_secs(30);
const MOST_DESCRIPTORS: u64 = 1 << 14;

#[derive(Default)]
pub struct Clients {
    /// With the account that each runs as.
    admitted: BTreeMap<SocketAddr, u32>,
    /// Those that had not logged in at the last sweep.
    waiting: BTreeSet<SocketAddr>,
}

impl Clients {
    pub fn admit(&mut self, client: SocketAddr, account: u32) {
        self.admitted.insert(client, account);
    }

    pub fn account_of(&self, client: SocketAddr) -> Option<u32> {
        self.admitted.get(&client).copied()
    }

    /// rmqtt does not lend its sockets, so they are found among the process's. Listing those would take a
    /// descriptor, when there may be none left.
    fn sweep(&mut self, broker: SocketAddr) {
        let mut present = BTreeSet::new();
        for number in 0..getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(MOST_DESCRIPTORS) {
            // SAFETY: these calls only fail on a number that is closed or is no socket, and none of them closes it.
            let socket = unsafe { BorrowedFd::borrow_raw(number as i32) };
            let is_ours = getsockname(socket).is_ok_and(|near| SocketAddr::try_from(near) == Ok(broker));
            let Some(client) = is_ours.then(|| getpeername(socket).ok()??.try_into().ok()).flatten() else {
                continue;
            };
            if self.waiting.contains(&client) && !self.admitted.contains_key(&client) {
                let _ = shutdown(socket, Shutdown::Both);
            }
            present.insert(client);
        }
        self.admitted.retain(|client, _| present.contains(client));
        present.retain(|client| !self.admitted.contains_key(client));
        self.waiting = present;
    }
}

pub async fn keep_sweeping(clients: Arc<Mutex<Clients>>, broker: SocketAddr) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        lock(&clients).sweep(broker);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_client_has_until_the_second_sweep_to_log_in() {
        let (listener, mut clients) = (TcpListener::bind("127.0.0.1:0").unwrap(), Clients::default());
        let broker = listener.local_addr().unwrap();
        let connections =
            [(); 2].map(|()| (TcpStream::connect(broker).unwrap(), listener.accept().unwrap().0));
        let open = || connections.each_ref().map(|(_, accepted)| { accepted }.write(b"a").is_ok());
        clients.sweep(broker);
        assert_eq!(open(), [true, true]);
        clients.admit(connections[0].0.local_addr().unwrap(), 0);
        clients.sweep(broker);
        assert_eq!(open(), [true, false]);
    }
}
