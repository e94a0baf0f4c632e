//! A TCP proxy that delays, holds, drops and repeats traffic.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use crate::port::{Port, loopback};
use crate::relay::{Relay, State};
use crate::wait::{PATIENCE, wait_for};

/// A proxy on loopback, in front of another server of the rig.
pub struct Proxy {
    relay: Arc<Relay>,
    acceptor: Mutex<Option<Acceptor>>,
    upstream: Arc<AtomicU16>,
    port: Port,
}

/// How many connections clients have made to a [`Proxy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connections {
    /// Those that are open now.
    pub open: usize,
    /// All that were ever accepted.
    pub accepted: usize,
}

/// How many bytes have reached a [`Proxy`], whether or not it passed them on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes {
    /// From clients.
    pub requests: u64,
    /// From the server.
    pub replies: u64,
}

impl Proxy {
    /// Starts a proxy to the server on this loopback port.
    pub fn to(port: u16) -> Self {
        let (relay, acceptor) = Default::default();
        let upstream = Arc::new(AtomicU16::new(port));
        let proxy = Self { relay, acceptor, upstream, port: Port::reserve() };
        proxy.refuse(false);
        proxy
    }

    /// The port that clients connect to.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// `redis://127.0.0.1:PORT`
    pub fn redis_url(&self) -> String {
        crate::redis::url(self.port())
    }

    /// Adds latency from now on, half in each direction. Pipelined requests wait side by side.
    pub fn set_delay(&self, round_trip: Duration) {
        self.change(|state| state.one_way_delay = round_trip / 2);
    }

    /// Keeps requests from the server until [`release`](Self::release), which delivers them even
    /// if their client has gone.
    pub fn hold_requests(&self) {
        self.change(|state| state.requests.held = true);
    }

    /// Keeps replies from the clients until [`release`](Self::release).
    pub fn hold_replies(&self) {
        self.change(|state| state.replies.held = true);
    }

    /// Ends both holds, and delivers what was held.
    pub fn release(&self) {
        self.change(|state| (state.requests.held, state.replies.held) = (false, false));
    }

    /// Makes the present connections swallow everything for good, unclosed. New ones work.
    pub fn silence(&self) {
        self.change(|state| state.links.values_mut().for_each(|link| link.silent = true));
    }

    /// Closes the present connections, and drops what they had not delivered.
    pub fn cut(&self) {
        self.change(|state| state.links.clear());
    }

    /// Leads to another server from now on, as a moved address does, and cuts every connection.
    pub fn redirect(&self, port: u16) {
        self.upstream.store(port, Ordering::SeqCst);
        self.cut();
    }

    /// Stops or resumes listening. The present connections are left alone.
    pub fn refuse(&self, refuse: bool) {
        let mut acceptor = self.acceptor.lock();
        if !refuse {
            acceptor.get_or_insert_with(|| Acceptor::start(self));
        } else if let Some(acceptor) = acceptor.take() {
            acceptor.stop(self.port());
        }
    }

    /// From now on, replaces `from` by `to` in the Lua source of each `EVAL` sent to Redis, and
    /// makes each `EVALSHA` miss, so that clients send the source. Calls add up, in their order.
    pub fn rewrite_scripts(&self, from: &str, to: &str) {
        self.change(|state| state.replacements.push((from.to_owned(), to.to_owned())));
    }

    /// Ends every [`rewrite_scripts`](Self::rewrite_scripts).
    pub fn stop_rewriting(&self) {
        self.change(|state| state.replacements.clear());
    }

    /// How many scripts were changed so far. It stays 0 if no script holds the text looked for.
    pub fn scripts_rewritten(&self) -> usize {
        self.relay.state.lock().scripts_rewritten
    }

    /// The connections so far.
    pub fn connections(&self) -> Connections {
        let state = self.relay.state.lock();
        let open = state.links.values().filter(|link| link.client_open).count();
        Connections { open, accepted: state.accepted }
    }

    /// The traffic so far.
    pub fn bytes(&self) -> Bytes {
        let state = self.relay.state.lock();
        Bytes { requests: state.requests.bytes, replies: state.replies.bytes }
    }

    /// Starts a fresh recording of requests, held and swallowed ones included.
    pub fn record(&self) {
        self.change(|state| state.recording = Some(BTreeMap::new()));
    }

    /// Ends the recording, and returns the bytes of each connection that sent any, oldest first.
    pub fn take_recording(&self) -> Vec<Vec<u8>> {
        let recording = self.relay.state.lock().recording.take();
        recording.expect("call Proxy::record first").into_values().collect()
    }

    /// Sends `requests` straight to the server on a new connection, and returns its replies.
    pub fn replay(&self, requests: &[u8]) -> Vec<u8> {
        let exchange = || -> io::Result<Vec<u8>> {
            let mut server = TcpStream::connect(loopback(self.upstream.load(Ordering::SeqCst)))?;
            server.set_read_timeout(Some(PATIENCE))?;
            server.write_all(requests)?;
            server.shutdown(Shutdown::Write)?;
            let mut replies = Vec::new();
            server.read_to_end(&mut replies)?;
            Ok(replies)
        };
        exchange().expect("replay the requests")
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.relay.state.lock());
        self.relay.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse(true);
        self.cut();
    }
}

/// The thread that owns the listening socket.
struct Acceptor {
    stopping: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Acceptor {
    fn start(proxy: &Proxy) -> Self {
        // Another thread's fork may hold the previous listener for a moment.
        let bind = || TcpListener::bind(loopback(proxy.port())).ok();
        let listener = wait_for("the proxy's port is free", String::new, bind);
        let stopping = Arc::new(AtomicBool::new(false));
        let (stop, relay, upstream) =
            (stopping.clone(), proxy.relay.clone(), proxy.upstream.clone());
        let thread = thread::spawn(move || {
            // Acquire: pairs with the Release in `stop`.
            for client in listener.incoming().take_while(|_| !stop.load(Ordering::Acquire)) {
                let _ =
                    client.and_then(|client| relay.carry(client, upstream.load(Ordering::SeqCst)));
            }
        });
        Self { stopping, thread }
    }

    fn stop(self, port: u16) {
        // Release: pairs with the Acquire in the thread, which the connection below wakes.
        self.stopping.store(true, Ordering::Release);
        let _ = TcpStream::connect(loopback(port));
        let _ = self.thread.join();
    }
}
