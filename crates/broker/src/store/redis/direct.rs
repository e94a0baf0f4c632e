//! A second connection, on which a caller's own thread sends a lease and reads the reply.
//!
//! Waking another thread costs as much as a round trip to a Redis nearby. So the caller looks for
//! the reply for a moment, without sleeping. If it takes longer, the future is left pending like
//! any other, and the runtime that polls it next waits for the rest.

use std::{
    cell::Cell,
    io::{self, ErrorKind::WouldBlock, Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redis::{ConnectionAddr, ConnectionInfo, Pipeline, RedisResult, Value, cmd};
use tokio::time::timeout;

use super::node::TIMEOUT;

/// How long a caller looks for the reply. An async task may keep its thread for about this long.
const BRIEFLY: Duration = Duration::from_micros(100);

/// After each look in vain, twice as many calls do not look, up to this many.
const MOST_SKIPPED: u32 = 1024;

/// The connection is made for the second call within this time, and dropped after a longer pause,
/// in which a firewall may have forgotten it.
const PAUSE: Duration = Duration::from_secs(30);

thread_local!(static IS_WANTED: Cell<bool> = const { Cell::new(false) });

/// Makes a lease that `poll` starts go out from this thread. It needs a runtime's context.
pub fn on_this_thread<T>(poll: impl FnOnce() -> T) -> T {
    IS_WANTED.set(true);
    let polled = poll();
    IS_WANTED.set(false);
    polled
}

pub(super) fn is_wanted() -> bool {
    IS_WANTED.get()
}

#[derive(Default)]
pub(super) struct Direct(Mutex<State>);

#[derive(Default)]
struct State {
    /// With the generation of the main connection, whose failures it shares.
    idle: Option<(TcpStream, u64)>,
    is_in_use: bool,
    last_wanted: Option<Instant>,
    refused: Option<Instant>,
    /// How many more calls do not look for their reply, and how many did not after the last miss.
    skips: u32,
    last_skips: u32,
}

/// Frees the connection's place, even if its call is cancelled.
struct InUse<'a>(&'a Direct);

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        self.0.0.lock().is_in_use = false;
    }
}

impl Direct {
    /// Sends one command, and returns its reply. Returns `None` if nothing was sent.
    pub async fn send(
        &self,
        info: &ConnectionInfo,
        generation: u64,
        command: &Pipeline,
    ) -> Option<RedisResult<Vec<Value>>> {
        let ConnectionAddr::Tcp(host, port) = info.addr() else { return None };
        let (idle, looks) = self.begin()?;
        let _in_use = InUse(self);
        let is_open =
            |socket: &TcpStream| socket.peek(&mut [0]).is_err_and(|e| e.kind() == WouldBlock);
        let socket = match idle.filter(|(socket, of)| *of == generation && is_open(socket)) {
            Some((socket, _)) => socket,
            None => {
                let connected = timeout(TIMEOUT, Box::pin(connect(host, *port, info))).await;
                let socket = connected.ok().and_then(Result::ok);
                self.0.lock().refused = socket.is_none().then(Instant::now);
                socket?
            }
        };
        let patience = if looks { BRIEFLY } else { Duration::ZERO };
        let exchanged = exchange(socket, &command.get_packed_pipeline(), patience).await;
        Some(exchanged.map_err(Into::into).map(|(socket, reply, was_prompt)| {
            let mut state = self.0.lock();
            state.idle = Some((socket, generation));
            if looks {
                state.last_skips =
                    if was_prompt { 0 } else { (2 * state.last_skips + 1).min(MOST_SKIPPED) };
                state.skips = state.last_skips / 2;
            }
            vec![reply]
        }))
    }

    /// The idle connection, and whether to look for the reply; or `None` to use the main one.
    fn begin(&self) -> Option<(Option<(TcpStream, u64)>, bool)> {
        let (mut state, now) = (self.0.lock(), Instant::now());
        let is_recent = |time: Option<Instant>| time.is_some_and(|time| now - time < PAUSE);
        if !is_recent(state.last_wanted.replace(now)) || is_recent(state.refused) {
            state.idle = None;
            return None;
        }
        if std::mem::replace(&mut state.is_in_use, true) {
            return None;
        }
        let looks = state.skips == 0;
        state.skips = state.skips.saturating_sub(1);
        Some((state.idle.take(), looks))
    }
}

async fn connect(host: &str, port: u16, info: &ConnectionInfo) -> RedisResult<TcpStream> {
    let mut socket = tokio::net::TcpStream::connect((host, port)).await?.into_std()?;
    socket.set_nodelay(true)?;
    let settings = info.redis_settings();
    let login =
        settings.password().map(|word| cmd("AUTH").arg(settings.username()).arg(word).clone());
    let database = (settings.db() != 0).then(|| cmd("SELECT").arg(settings.db()).clone());
    for command in login.into_iter().chain(database) {
        let (same, reply, _) =
            exchange(socket, &command.get_packed_command(), Duration::ZERO).await?;
        reply.extract_error()?;
        socket = same;
    }
    Ok(socket)
}

/// Also says whether the reply came within `patience`. After an error, the socket is closed.
async fn exchange(
    mut socket: TcpStream,
    request: &[u8],
    patience: Duration,
) -> io::Result<(TcpStream, Value, bool)> {
    socket.write_all(request)?;
    let (sent, mut received) = (Instant::now(), Vec::new());
    while sent.elapsed() < patience {
        // With one core, Redis cannot answer unless this thread lets it.
        std::thread::yield_now();
        if let Some(reply) = receive(&mut received, |room| socket.read(room))? {
            return Ok((socket, reply, true));
        }
    }
    let socket = tokio::net::TcpStream::from_std(socket)?;
    let reply = timeout(TIMEOUT, async {
        loop {
            socket.readable().await?;
            if let Some(reply) = receive(&mut received, |room| socket.try_read(room))? {
                return io::Result::Ok(reply);
            }
        }
    });
    let reply = reply.await??;
    Ok((socket.into_std()?, reply, false))
}

/// Reads what has arrived, and returns the reply once that is whole.
fn receive(
    received: &mut Vec<u8>,
    read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<Option<Value>> {
    let mut room = [0; 512];
    match read(&mut room) {
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        Ok(length) => {
            received.extend_from_slice(&room[..length]);
            Ok(redis::parse_redis_value(received).ok())
        }
        Err(error) if error.kind() == WouldBlock => Ok(None),
        Err(error) => Err(error),
    }
}
