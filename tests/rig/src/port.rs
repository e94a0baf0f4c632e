//! Ports that no other test can take, in this process or another.
//!
//! They lie below the ephemeral range, so no outgoing connection lands on one, and each is held by
//! a file lock rather than a socket, so it stays reserved while its server is down.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{self, AddressFamily, SocketType, sockopt};

const PORTS: Range<u16> = 12_000..22_000;
/// A cluster node also listens this far above its port, which is outside [`PORTS`].
const CLUSTER_BUS_OFFSET: u16 = 10_000;

pub(crate) struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        let user = rustix::process::geteuid().as_raw();
        let locks = std::env::temp_dir().join(format!("idlease-rig-ports-{user}"));
        fs::create_dir_all(&locks).expect("create the directory of port locks");

        // A random start keeps a finished test's clients from meeting the next test's server.
        let start = RandomState::new().hash_one(()) as usize % PORTS.len();
        let mut candidates = PORTS.cycle().skip(start).take(PORTS.len());
        let port = candidates.find_map(|number| {
            let lock = File::create(locks.join(number.to_string())).expect("create a port lock");
            lock.try_lock().ok()?;
            let free = can_bind(number) && can_bind(number + CLUSTER_BUS_OFFSET);
            free.then_some(Self { number, _lock: lock })
        });
        port.unwrap_or_else(|| panic!("no port in {PORTS:?} is free"))
    }

    pub(crate) fn number(&self) -> u16 {
        self.number
    }
}

pub(crate) fn loopback(port: u16) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)
}

/// The host list of a Sentinel or Cluster URL.
pub(crate) fn host_list(ports: impl Iterator<Item = u16>) -> String {
    ports.map(|port| loopback(port).to_string()).collect::<Vec<_>>().join(",")
}

/// Binds without listening: a listener, copied by another thread's fork, would block the port.
fn can_bind(port: u16) -> bool {
    let bind = || {
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &loopback(port))
    };
    bind().is_ok()
}
