//! The threads that carry a proxy's connections.
//!
//! Each direction has a reader, which stamps and queues whatever arrives, and a writer, which
//! sends it on when it is due. So a delay adds latency without limiting throughput.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::port::loopback;
use crate::rewrite::Rewriter;

/// What a proxy's threads share with its owner.
#[derive(Default)]
pub(crate) struct Relay {
    pub(crate) state: Mutex<State>,
    /// Signalled when bytes that wait may have been released, silenced or cut.
    pub(crate) changed: Condvar,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) one_way_delay: Duration,
    pub(crate) requests: Flow,
    pub(crate) replies: Flow,
    pub(crate) accepted: usize,
    /// By the order of acceptance.
    pub(crate) links: BTreeMap<usize, Link>,
    /// Request bytes by connection, while recording.
    pub(crate) recording: Option<BTreeMap<usize, Vec<u8>>>,
    /// What to replace in Lua scripts, and by what.
    pub(crate) replacements: Vec<(String, String)>,
    pub(crate) scripts_rewritten: usize,
}

/// One direction of all connections.
#[derive(Default)]
pub(crate) struct Flow {
    pub(crate) held: bool,
    pub(crate) bytes: u64,
}

/// One connection. Dropping it closes both sides.
pub(crate) struct Link {
    pub(crate) silent: bool,
    pub(crate) client_open: bool,
    sockets: [Arc<TcpStream>; 2],
    directions_open: u8,
}

impl Drop for Link {
    fn drop(&mut self) {
        for socket in &self.sockets {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

/// Bytes and when they are due. No bytes means the end of the stream.
type Chunk = (Instant, Vec<u8>);

impl State {
    fn flow(&mut self, direction: Direction) -> &mut Flow {
        match direction {
            Direction::Requests => &mut self.requests,
            Direction::Replies => &mut self.replies,
        }
    }
}

impl Relay {
    /// Joins `client` to the server on `upstream`, or closes it if the server is down.
    pub(crate) fn carry(self: &Arc<Self>, client: TcpStream, upstream: u16) -> io::Result<()> {
        let id = {
            let mut state = self.state.lock();
            state.accepted += 1;
            state.accepted
        };
        let server = TcpStream::connect(loopback(upstream))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;

        let (client, server) = (Arc::new(client), Arc::new(server));
        let sockets = [client.clone(), server.clone()];
        let link = Link { silent: false, client_open: true, sockets, directions_open: 2 };
        self.state.lock().links.insert(id, link);

        for (direction, from, to) in
            [(Direction::Requests, &client, &server), (Direction::Replies, &server, &client)]
        {
            let (queue, queued) = mpsc::channel();
            let (relay, from) = (self.clone(), from.clone());
            thread::spawn(move || relay.read(id, direction, &from, &queue));
            let (relay, to) = (self.clone(), to.clone());
            thread::spawn(move || relay.write(id, direction, &to, &queued));
        }
        Ok(())
    }

    fn read(&self, id: usize, direction: Direction, mut from: &TcpStream, queue: &Sender<Chunk>) {
        let mut buffer = [0; 16 * 1024];
        let mut rewriter = Rewriter::default();
        loop {
            let length = match from.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome.unwrap_or(0),
            };
            let bytes = &buffer[..length];
            let mut state = self.state.lock();
            state.flow(direction).bytes += length as u64;
            if direction == Direction::Requests {
                if let (0, Some(link)) = (length, state.links.get_mut(&id)) {
                    link.client_open = false;
                } else if let (1.., Some(recording)) = (length, &mut state.recording) {
                    recording.entry(id).or_default().extend(bytes);
                }
            }
            let State { replacements, scripts_rewritten, .. } = &mut *state;
            let passed = match direction {
                Direction::Requests => rewriter.pass(bytes, replacements, scripts_rewritten),
                Direction::Replies => bytes.to_vec(),
            };
            // An empty chunk would end the stream, so none is sent for half a command.
            if length == 0 || !passed.is_empty() {
                let _ = queue.send((Instant::now() + state.one_way_delay, passed));
            }
            if length == 0 {
                return;
            }
        }
    }

    fn write(&self, id: usize, direction: Direction, mut to: &TcpStream, queued: &Receiver<Chunk>) {
        for (due, bytes) in queued {
            if !self.wait_for_turn(id, direction, due) {
                continue;
            }
            // A failure here leaves the other direction alone: its held requests may still land.
            let _ =
                if bytes.is_empty() { to.shutdown(Shutdown::Write) } else { to.write_all(&bytes) };
        }
        let mut state = self.state.lock();
        if let Some(link) = state.links.get_mut(&id) {
            link.directions_open -= 1;
            if link.directions_open == 0 {
                state.links.remove(&id);
            }
        }
    }

    /// Waits until bytes are due and not held. False if they are to be swallowed.
    fn wait_for_turn(&self, id: usize, direction: Direction, due: Instant) -> bool {
        let mut state = self.state.lock();
        while state.links.get(&id).is_some_and(|link| !link.silent) {
            if state.flow(direction).held {
                self.changed.wait(&mut state);
            } else if Instant::now() < due {
                self.changed.wait_until(&mut state, due);
            } else {
                return true;
            }
        }
        false
    }
}
