//! One connection's state: its login, its protocol, and a transaction that it has begun.

use std::io;

use idlease_client::Number;

use super::{
    command::{Command, Fixed, Key, OK, REDIS_VERSION},
    counters::Counters,
    frame::{Fault, Frame},
    reply::error_line,
    wire::Wire,
};
use crate::{
    app::App,
    budget::Share,
    caller::Caller,
    problem::{Kind, Problem},
};

/// How many equal commands in a row take their IDs in one call.
const MOST_AT_ONCE: usize = 1024;

/// This many bytes of a transaction need no share of the budget.
const FREE_QUEUE: usize = 4096;

pub(super) struct Session<'a> {
    app: &'a App,
    /// `None` until it has logged in, where it must.
    counters: Option<Counters<'a>>,
    transaction: Option<Transaction>,
}

/// The commands since `MULTI`.
struct Transaction {
    queued: Vec<u8>,
    count: u64,
    /// Whether one was refused, so that none runs.
    is_spoiled: bool,
    share: Share,
}

/// Why a command gave no usual reply.
enum Failure {
    Refused(Problem),
    Disconnected(io::Error),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Failure {
        Failure::Refused(problem)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Disconnected(error)
    }
}

impl<'a> Session<'a> {
    pub fn new(app: &'a App) -> Session<'a> {
        let anonymous =
            (!app.options.needs_token()).then(|| Caller::with_token(&app.options, None));
        let counters = anonymous.and_then(Result::ok).map(|caller| Counters::new(app, caller));
        Session { app, counters, transaction: None }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn may_stay_idle(&self) -> bool {
        self.counters.is_some() && self.transaction.is_none()
    }

    /// Answers each whole command that was read. Returns whether the connection stays open.
    pub async fn answer_all(&mut self, wire: &mut Wire) -> io::Result<bool> {
        if self.counters.as_ref().is_some_and(Counters::has_outdated_rights) {
            return Ok(false);
        }
        let (mut input, mut done) = (std::mem::take(&mut wire.input), 0);
        loop {
            let rest = &input[done..];
            let frame = match Frame::parse(rest) {
                Ok(frame) => frame,
                Err(Fault::Incomplete) => break,
                Err(Fault::Broken(why)) => {
                    wire.replies.raw(&error_line(
                        &Kind::Malformed.because(format!("Protocol error: {why}")),
                    ));
                    return Ok(false);
                }
            };
            done += match (Command::of(&frame), &mut self.transaction) {
                (Ok(Command::FromBrowser), _) => return Err(io::ErrorKind::InvalidData.into()),
                (Ok(Command::Quit), _) => {
                    wire.replies.fixed(OK);
                    return Ok(false);
                }
                (Ok(Command::Nothing), _) => frame.length,
                (Ok(Command::Exec), Some(_)) => {
                    Box::pin(self.execute(wire)).await.map(|()| frame.length)?
                }
                (Ok(Command::Discard), Some(_)) => {
                    self.transaction = None;
                    wire.replies.fixed(OK);
                    frame.length
                }
                (command, Some(transaction)) => {
                    transaction.queue(command, &rest[..frame.length], wire);
                    frame.length
                }
                (command, None) => self.answer(command, (rest, frame.length), wire).await?,
            };
            if wire.is_full() {
                wire.flush().await?;
            }
        }
        if done > 0 && self.counters.is_some() {
            wire.note_progress();
        }
        input.drain(..done);
        wire.input = input;
        Ok(true)
    }

    async fn execute(&mut self, wire: &mut Wire) -> io::Result<()> {
        let Some(transaction) = self.transaction.take().filter(|each| !each.is_spoiled) else {
            wire.replies.raw("-EXECABORT Transaction discarded because of previous errors.\r\n");
            return Ok(());
        };
        wire.replies.list(transaction.count);
        let mut rest = &transaction.queued[..];
        while let Ok(frame) = Frame::parse(rest) {
            rest = &rest[self.answer(Command::of(&frame), (rest, frame.length), wire).await?..];
            if wire.is_full() {
                wire.flush().await?;
            }
        }
        Ok(())
    }

    /// Answers the command that takes the first `length` of `bytes`. If it is an `INCR`, also all
    /// that repeat it: a strict sequence then needs one round trip. Returns how many bytes that was.
    async fn answer(
        &mut self,
        command: Result<Command<'_>, Problem>,
        (bytes, length): (&[u8], usize),
        wire: &mut Wire,
    ) -> io::Result<usize> {
        let mut count = 1;
        let outcome = match (command, &mut self.counters) {
            (Ok(Command::Increase(key, 1)), Some(counters)) => {
                let later = bytes.chunks_exact(length).take(MOST_AT_ONCE).skip(1);
                count += later.take_while(|&each| *each == bytes[..length]).count();
                match increase(counters, key, count, wire).await {
                    // Fewer may be left than were asked for together.
                    Err(problem) if problem.code == "exhausted" && count > 1 => {
                        let outcome = increase(counters, key, 1, wire).await;
                        count = if outcome.is_ok() { 1 } else { count };
                        outcome
                    }
                    outcome => outcome,
                }
                .map_err(Failure::from)
            }
            (Ok(command), _) => Box::pin(self.answer_other(command, wire)).await,
            (Err(problem), _) => Err(problem.into()),
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::Disconnected(error)) => return Err(error),
            Err(Failure::Refused(problem)) => {
                let line = error_line(&problem);
                for _ in 0..count {
                    wire.replies.raw(&line);
                    if wire.is_full() {
                        wire.flush().await?;
                    }
                }
            }
        }
        Ok(count * length)
    }

    async fn answer_other(&mut self, command: Command<'_>, wire: &mut Wire) -> Result<(), Failure> {
        match command {
            Command::Auth(token) if self.log_in(token, wire) => wire.replies.fixed(OK),
            Command::Auth(_) => {}
            Command::Hello { version, token } => self.greet(version, token, wire)?,
            command => return self.answer_logged_in(command, wire).await,
        }
        Ok(())
    }

    async fn answer_logged_in(
        &mut self,
        command: Command<'_>,
        wire: &mut Wire,
    ) -> Result<(), Failure> {
        let counters = self.counters.as_mut().ok_or_else(needs_login)?;
        match command {
            Command::Increase(key, count) => {
                wire.replies.integer(counters.range(key, count).await?)
            }
            Command::Next(key, count) => {
                let (numbers, mut text) =
                    (counters.numbers(key, count.unwrap_or(1)).await?, Vec::new());
                count.inspect(|&count| wire.replies.list(count));
                for number in numbers {
                    text.clear();
                    number.write_to(&mut text);
                    wire.replies.text(&text);
                    if wire.is_full() {
                        wire.flush().await?;
                    }
                }
            }
            Command::Get(key) => wire.replies.text(counters.value(key).await?.as_bytes()),
            Command::Exists(keys) => {
                let mut count = 0;
                for key in keys {
                    match counters.find(key).await {
                        Err(problem) if problem.code == "not_found" => {}
                        found => count += found.map(|()| 1)?,
                    }
                }
                wire.replies.integer(count);
            }
            Command::OfExisting(key, reply) => {
                counters.find(key).await.map(|()| wire.replies.fixed(reply))?
            }
            Command::Answer(reply) => wire.replies.fixed(reply),
            Command::Echo(text) => wire.replies.text(text),
            Command::Multi => {
                let (queued, share) = (Vec::new(), self.app.budget.share());
                self.transaction = Some(Transaction { queued, count: 0, is_spoiled: false, share });
                wire.replies.fixed(OK);
            }
            _ => return Err(Kind::Malformed.because("EXEC or DISCARD without MULTI").into()),
        }
        Ok(())
    }

    /// Returns whether the token is known. If not, that is the reply.
    fn log_in(&mut self, token: &[u8], wire: &mut Wire) -> bool {
        let caller = Caller::with_token(&self.app.options, Some(token));
        let logged_in = caller.map(|caller| self.counters = Some(Counters::new(self.app, caller)));
        logged_in
            .inspect_err(|problem| wire.replies.raw(&format!("-WRONGPASS {}\r\n", problem.detail)))
            .is_ok()
    }

    fn greet(
        &mut self,
        version: Option<&[u8]>,
        token: Option<&[u8]>,
        wire: &mut Wire,
    ) -> Result<(), Problem> {
        if !matches!(version, None | Some(b"2" | b"3")) {
            wire.replies.raw("-NOPROTO unsupported protocol version\r\n");
            return Ok(());
        }
        if token.is_some_and(|token| !self.log_in(token, wire)) {
            return Ok(());
        }
        self.counters.as_ref().ok_or_else(needs_login)?;
        let replies = &mut wire.replies;
        replies.is_version_3 = version.map_or(replies.is_version_3, |version| version == b"3");
        let fields = [
            ("server", Fixed::Text("idlease")),
            ("version", Fixed::Text(REDIS_VERSION)),
            ("proto", Fixed::Integer(2 + i64::from(replies.is_version_3))),
            ("id", Fixed::Integer(1)),
            ("mode", Fixed::Text("standalone")),
            ("role", Fixed::Text("master")),
            ("modules", Fixed::EmptyList),
        ];
        replies.map(fields.len() as u64);
        for (name, value) in fields {
            replies.text(name.as_bytes());
            replies.fixed(value);
        }
        Ok(())
    }
}

impl Transaction {
    /// Adds the command of these bytes, or refuses it and with it all the others.
    fn queue(&mut self, command: Result<Command<'_>, Problem>, bytes: &[u8], wire: &mut Wire) {
        let (needed, capacity) = (self.queued.len() + bytes.len(), self.queued.capacity());
        let queued = command.and_then(|command| match command {
            Command::Multi | Command::Hello { .. } | Command::Auth(_) => {
                Err(Kind::Malformed.because("MULTI, HELLO and AUTH cannot be part of a transaction"))
            }
            _ if needed > capacity.max(FREE_QUEUE) && !self.share.grow(2 * needed - capacity) => {
                Err(Kind::TooLarge.because("the server has no room for so long a transaction; send a pipeline without MULTI"))
            }
            _ => Ok(()),
        });
        match queued {
            Ok(()) => {
                if needed > capacity {
                    self.queued.reserve_exact(2 * needed - self.queued.len());
                }
                self.queued.extend_from_slice(bytes);
                self.count += 1;
                wire.replies.fixed(Fixed::Status("QUEUED"));
            }
            Err(problem) => {
                self.is_spoiled = true;
                wire.replies.raw(&error_line(&problem));
            }
        }
    }
}

/// Gives `count` replies to `INCR`, or none.
async fn increase(
    counters: &mut Counters<'_>,
    key: Key<'_>,
    count: usize,
    wire: &mut Wire,
) -> Result<(), Problem> {
    let (numbers, before) = (counters.integers(key, count as u64).await?, wire.replies.bytes.len());
    let write = |_, number: Number| number.as_i64().inspect(|&id| wire.replies.integer(id));
    let latest = numbers.into_iter().try_fold(0, write);
    counters.note_latest(latest.as_ref().ok().copied());
    // The format was altered, or a number has outgrown 64 bits.
    Ok(latest.map(drop).inspect_err(|_| wire.replies.bytes.truncate(before))?)
}

fn needs_login() -> Problem {
    Kind::Unauthorized.because("Authentication required: give a token as the password")
}
