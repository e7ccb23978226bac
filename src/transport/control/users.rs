//! Which of this machine's users are served with no password. Loopback keeps out other machines, but not other users.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use crate::api::account_name;
use crate::config::Config;
use crate::sync::lock;

/// The kernel's tables are read a page at a time, so a row can be missed while others come and go.
const READINGS: usize = 3;

pub struct Users {
    allowed: Vec<String>,
    /// Each is logged once, as clients try again without end.
    refused: Mutex<BTreeSet<u32>>,
}

/// The tables give each 32 bits of an address in the machine's byte order.
fn parse_address(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let words = hex::decode(words).ok()?;
    let bytes = words.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes());
    let bytes = Vec::from_iter(bytes);
    let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let ip = ip.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// The user who holds the client's end of a connection within this machine.
fn owner(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let ends = [client, server].map(|end| Some((end.ip().to_canonical(), end.port())));
    let of_row = |row: &str| {
        let [_, near, far, _, _, _, _, user, _, inode, ..] = Vec::from_iter(row.split_whitespace())[..]
        else {
            return None;
        };
        // A socket that its program has closed has no inode, and may be listed as root's.
        ([near, far].map(parse_address) == ends && inode != "0").then(|| user.parse().ok())?
    };
    // An IPv6 socket may be connected to an IPv4 address.
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].repeat(READINGS);
    tables.into_iter().find_map(|table| std::fs::read_to_string(table).ok()?.lines().find_map(of_row))
}

impl Users {
    pub fn new(config: &Config) -> Arc<Self> {
        Arc::new(Self { allowed: config.allow_users.clone(), refused: Mutex::default() })
    }

    fn judge(&self, user: Option<u32>) -> Result<u32, String> {
        let user = user.ok_or("the connection belongs to no user that /proc/net/tcp shows")?;
        if [0, rustix::process::geteuid().as_raw()].contains(&user) {
            return Ok(user);
        }
        let name = account_name(user);
        if self.allowed.contains(&name) || self.allowed.contains(&user.to_string()) {
            return Ok(user);
        }
        let refusal = format!(
            "the user {name} is not served: add \"{name}\" to allow_users in the daemon's settings, and restart it"
        );
        if lock(&self.refused).insert(user) {
            tracing::warn!("{refusal}");
        }
        Err(refusal)
    }

    /// Gives the user's id. The error says what to do.
    pub async fn admit(self: &Arc<Self>, client: SocketAddr, server: SocketAddr) -> Result<u32, String> {
        let users = self.clone();
        let verdict = tokio::task::spawn_blocking(move || users.judge(owner(client, server))).await;
        verdict.map_err(|error| error.to_string())?
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_an_owner_only_while_it_is_held() {
        for (listen, dial) in [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")]
        {
            // Some containers have no IPv6.
            if dial.contains(':') && TcpListener::bind("[::1]:0").is_err() {
                continue;
            }
            let listener = TcpListener::bind((listen, 0)).unwrap();
            let server = listener.local_addr().unwrap();
            let open = TcpStream::connect((dial, server.port())).unwrap();
            let (_accepted, client) = listener.accept().unwrap();
            assert_eq!(owner(client, server), Some(rustix::process::geteuid().as_raw()), "{dial}");
            drop(open);
            // A child that another test is starting holds it for a moment longer.
            let is_free = |_| (std::thread::yield_now(), owner(client, server).is_none()).1;
            assert!((0..1000).any(is_free), "{dial}");
        }
    }

    #[test]
    fn other_users_are_served_only_by_name_or_id() {
        let allow_users = vec![account_name(1), "54321".into()];
        let users = Users { allowed: allow_users, refused: Mutex::default() };
        for user in [0, rustix::process::geteuid().as_raw(), 1, 54321] {
            assert_eq!(users.judge(Some(user)), Ok(user));
        }
        assert!(users.judge(Some(54322)).unwrap_err().contains("add \"54322\" to allow_users"));
        assert!(users.judge(None).is_err());
    }
}
