//! Who has made a request. Only what the device has checked goes into a name, never what a client says of itself.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::unix::net::UnixStream;

use super::Role;
use super::problem::{Code, Problem};

#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    /// Fit to show. Any but a named user's has a character that theirs cannot, so none passes for another.
    pub name: String,
    pub role: Role,
    /// The transport's name.
    pub via: &'static str,
}

/// The name of one of this machine's accounts, or else its number.
pub fn account_name(id: u32) -> String {
    let (mut entry, mut strings, mut found) = (MaybeUninit::uninit(), [0; 4096], std::ptr::null_mut());
    // SAFETY: the buffers outlive the call, and `found` is either null or points to `entry`, whose name is in `strings`.
    let name = unsafe {
        libc::getpwuid_r(id, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        found.as_ref().map(|entry| CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned())
    };
    name.unwrap_or(id.to_string())
}

impl Caller {
    /// For a way in that has no roles, and lets in only those who may do everything.
    pub fn admin(name: impl Into<String>, via: &'static str) -> Self {
        Self { name: name.into(), role: Role::Admin, via }
    }

    /// A broker does not say who published a message. Its access list has decided that they may.
    pub fn mqtt() -> Self {
        Self::admin("an MQTT client", "mqtt")
    }

    /// One of this machine's accounts.
    pub fn account(id: u32, via: &'static str) -> Self {
        Self::admin(format!("account {}", account_name(id)), via)
    }

    /// The kernel remembers who logged in, however they have become another account since, as with `sudo`.
    fn process(account: u32, process: &str) -> Self {
        let login = std::fs::read_to_string(format!("/proc/{process}/loginuid")).unwrap_or_default();
        let mut caller = Self::account(account, "command");
        if let Some(login) = login.trim().parse().ok().filter(|login| ![account, u32::MAX].contains(login)) {
            caller.name += &format!(" (logged in as {})", account_name(login));
        }
        caller
    }

    /// Whoever runs this command.
    pub fn command() -> Self {
        Self::process(rustix::process::geteuid().as_raw(), "self")
    }

    /// The command at the other end of the control socket.
    pub fn of_socket(stream: &UnixStream) -> std::io::Result<Self> {
        // Not through rustix, whose type cannot hold the process id 0 of a peer outside a container.
        let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
        let mut length = size_of_val(&peer) as libc::socklen_t;
        let socket = std::os::fd::AsRawFd::as_raw_fd(stream);
        // SAFETY: `peer` has room for the `length` bytes that the call may write.
        match unsafe {
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut length)
        } {
            0 => Ok(Self::process(peer.uid, &peer.pid.to_string())),
            _ => Err(std::io::Error::last_os_error()),
        }
    }

    pub fn require(&self, needed: Role) -> Result<(), Problem> {
        if self.role >= needed {
            return Ok(());
        }
        let Self { name, role, .. } = self;
        Err(Problem::new(
            Code::Forbidden,
            format!("this needs the role {needed}, and {name} has the role {role}"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::name::Name;

    #[test]
    fn a_sockets_peer_is_known_and_passes_for_no_named_user() {
        let peer = Caller::of_socket(&UnixStream::pair().unwrap().0).unwrap();
        assert_eq!(peer, Caller::command());
        assert_eq!(Caller::account(0, "http").name, "account root");
        for caller in [peer, Caller::mqtt()] {
            assert!(caller.name.parse::<Name>().is_err(), "{caller:?}");
        }
    }
}
