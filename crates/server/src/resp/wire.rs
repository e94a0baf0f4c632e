//! One connection's bytes, within the limits on time and memory.

use std::{io, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncReadExt, Interest},
    net::TcpStream,
    time::{Instant, timeout, timeout_at},
};

use super::reply::Replies;
use crate::{app::App, budget::Share, connections::MAX_HEAD};

/// Replies are sent once there are this many bytes, or no command is left.
const SENT_AT: usize = 16 * 1024;

/// How much is read at once.
const READ: usize = 16 * 1024;

/// An idle connection is probed after this long, so that a peer which has vanished is noticed.
const PROBE_AFTER: Duration = Duration::from_secs(300);

pub(super) struct Wire {
    stream: TcpStream,
    patience: Duration,
    /// What was read, from the first command that has no reply.
    pub input: Vec<u8>,
    /// When the peer must have sent the rest of that command, or its login.
    due: Option<Instant>,
    /// What was read while the peer took no replies. Many clients send a whole pipeline first.
    ahead: Vec<u8>,
    share: Share,
    pub replies: Replies,
}

impl Wire {
    pub fn new(app: &App, stream: TcpStream) -> Wire {
        let _ =
            SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER));
        let (input, due, ahead, replies) = Default::default();
        let (patience, share) = (app.options.peer_timeout, app.budget.share());
        Wire { stream, patience, input, due, ahead, share, replies }
    }

    /// Reads more. It fails at the end of the stream, or if the peer is too slow.
    pub async fn read(&mut self, may_stay_idle: bool) -> io::Result<()> {
        self.input.shrink_to(MAX_HEAD + READ);
        self.ahead = Vec::new();
        self.share.release();
        self.input.reserve_exact(READ.saturating_sub(self.input.len()).max(READ / 4));
        let is_idle = may_stay_idle && self.input.is_empty();
        let read = self.stream.read_buf(&mut self.input);
        let count = match is_idle {
            true => read.await?,
            false => {
                timeout_at(*self.due.get_or_insert_with(|| Instant::now() + self.patience), read)
                    .await??
            }
        };
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// Gives the peer its full time again.
    pub fn note_progress(&mut self) {
        self.due = None;
    }

    /// Adds what was read ahead to the input, and returns whether there was any.
    pub fn take_read_ahead(&mut self) -> bool {
        if self.ahead.is_empty() {
            return false;
        }
        self.ahead.splice(..0, self.input.drain(..));
        self.input = std::mem::take(&mut self.ahead);
        self.share.shrink_to(self.input.capacity());
        true
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.replies.bytes.len() >= SENT_AT
    }

    /// Sends all replies.
    pub async fn flush(&mut self) -> io::Result<()> {
        let (mut sent, mut may_read) = (0, true);
        while sent < self.replies.bytes.len() {
            match self.stream.try_write(&self.replies.bytes[sent..]) {
                Ok(count) => sent += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    may_read = may_read && self.has_room_ahead();
                    let interest = if may_read {
                        Interest::WRITABLE | Interest::READABLE
                    } else {
                        Interest::WRITABLE
                    };
                    if timeout(self.patience, self.stream.ready(interest)).await??.is_readable()
                        && may_read
                    {
                        may_read = self.read_ahead()?;
                    }
                }
                Err(error) => return Err(error),
            }
        }
        self.replies.bytes.clear();
        Ok(())
    }

    fn has_room_ahead(&mut self) -> bool {
        let (length, capacity) = (self.ahead.len(), self.ahead.capacity());
        if length < capacity {
            return true;
        }
        let more = capacity.max(READ);
        let is_allowed = self.share.grow(more);
        if is_allowed {
            self.ahead.reserve_exact(more);
        }
        is_allowed
    }

    /// Returns whether the peer may send more.
    fn read_ahead(&mut self) -> io::Result<bool> {
        match self.stream.try_read_buf(&mut self.ahead) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            read => Ok(!matches!(read, Ok(0))),
        }
    }
}
