//! What each command means here. Whatever would lower, restart or expire a counter is refused.

use super::frame::Frame;
use crate::problem::{Kind, Problem};

/// A sequence's name, and perhaps a slash and a partition.
pub(super) type Key<'a> = &'a [u8];

pub(super) enum Command<'a> {
    /// `INCR`, or `INCRBY` with this count.
    Increase(Key<'a>, u64),
    Next(Key<'a>, Option<u64>),
    Get(Key<'a>),
    Exists(&'a [Key<'a>]),
    /// It has this reply if the sequence exists, and changes nothing.
    OfExisting(Key<'a>, Fixed),
    /// It concerns no sequence, and always has this reply.
    Answer(Fixed),
    Echo(&'a [u8]),
    Hello {
        version: Option<&'a [u8]>,
        token: Option<&'a [u8]>,
    },
    Auth(&'a [u8]),
    Multi,
    Exec,
    Discard,
    Quit,
    /// An empty line, which gets no reply.
    Nothing,
    /// Part of an HTTP request, which a web page can send to any port.
    FromBrowser,
}

#[derive(Clone, Copy)]
pub(super) enum Fixed {
    Status(&'static str),
    Integer(i64),
    Text(&'static str),
    Null,
    EmptyList,
    EmptyMap,
}

pub(super) const OK: Fixed = Fixed::Status("OK");

/// The version of Redis whose replies these are. Clients choose their commands by it.
pub(super) const REDIS_VERSION: &str = "7.0.0";

const INFO: &str = "# Server\r\nredis_version:7.0.0\r\nserver_name:idlease\r\nredis_mode:standalone\r\n\
                    \r\n# Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n";

const TO_EXPIRE: &str = "a counter that expires repeats its IDs. To restart each day, create the \
    sequence with a dated format, as in `idlease create NAME --format '{yyyyMMdd}{seq:6}' --timezone UTC`";
const TO_SET: &str = "that could lower a counter. To move it on, run `idlease recover NAME --above \
    ID`; to give a new one its start, `idlease create NAME --start ID`";
const TO_LOWER: &str =
    "a counter only rises, by whole numbers; an ID that is not needed stays a gap";
const TO_DELETE: &str = "that would restart a counter. `idlease delete NAME` removes a sequence, and \
    its IDs do not return";
const TO_SCRIPT: &str =
    "there are no scripts or watched keys here; INCR and NEXT are atomic by themselves";

impl<'a> Command<'a> {
    pub fn of(frame: &'a Frame<'a>) -> Result<Command<'a>, Problem> {
        let mut buffer = [0; 16];
        let name = buffer.get_mut(..frame.name().len()).unwrap_or_default();
        name.copy_from_slice(&frame.name()[..name.len()]);
        name.make_ascii_uppercase();
        let shown = || String::from_utf8_lossy(&frame.name()[..frame.name().len().min(32)]);
        let refuse = |why| Err(Kind::Refused.because(format!("{} is refused: {why}", shown())));
        let is = |word: &[u8], meant: &str| word.eq_ignore_ascii_case(meant.as_bytes());
        let expires =
            |option: &&[u8]| ["EX", "PX", "EXAT", "PXAT"].iter().any(|each| is(option, each));
        let wrong = || Kind::Malformed.because(format!("wrong arguments for '{}'", shown()));

        let Some(words) = frame.words() else {
            return if name == b"HOST:" { Ok(Command::FromBrowser) } else { Err(wrong()) };
        };
        let Some((_, arguments)) = words.split_first() else { return Ok(Command::Nothing) };
        Ok(match (&*name, arguments) {
            (b"INCR", &[key]) => Command::Increase(key, 1),
            (b"INCRBY", &[_, [b'-', ..]]) => return refuse(TO_LOWER),
            (b"GET", &[key]) => Command::Get(key),
            (b"INCRBY", &[key, count]) => Command::Increase(key, count_of(count)?),
            (b"NEXT", &[key]) => Command::Next(key, None),
            (b"NEXT", &[key, count]) => Command::Next(key, Some(count_of(count)?)),
            (b"EXISTS", [_, ..]) => Command::Exists(arguments),
            (b"TTL" | b"PTTL", &[key]) => Command::OfExisting(key, Fixed::Integer(-1)),
            (b"TYPE", &[key]) => Command::OfExisting(key, Fixed::Status("string")),
            (b"PERSIST", &[key]) | (b"SETNX", &[key, _]) => {
                Command::OfExisting(key, Fixed::Integer(0))
            }
            (b"SET", &[key, _, option]) if is(option, "NX") => {
                Command::OfExisting(key, Fixed::Null)
            }

            (b"SET", [_, _, options @ ..]) if options.iter().any(expires) => {
                return refuse(TO_EXPIRE);
            }
            (
                b"EXPIRE" | b"PEXPIRE" | b"EXPIREAT" | b"PEXPIREAT" | b"SETEX" | b"PSETEX"
                | b"GETEX",
                _,
            ) => {
                return refuse(TO_EXPIRE);
            }
            (b"SET" | b"GETSET" | b"MSET" | b"MSETNX" | b"APPEND" | b"SETRANGE", _) => {
                return refuse(TO_SET);
            }
            (b"DECR" | b"DECRBY" | b"INCRBYFLOAT", _) => return refuse(TO_LOWER),
            (b"DEL" | b"UNLINK" | b"GETDEL" | b"RENAME" | b"FLUSHDB" | b"FLUSHALL", _) => {
                return refuse(TO_DELETE);
            }
            (b"EVAL" | b"EVALSHA" | b"SCRIPT" | b"FCALL" | b"WATCH", _) => {
                return refuse(TO_SCRIPT);
            }

            (b"PING", []) => Command::Answer(Fixed::Status("PONG")),
            (b"PING" | b"ECHO", &[text]) => Command::Echo(text),
            (b"SELECT", [_]) | (b"UNWATCH" | b"READONLY" | b"READWRITE", []) => Command::Answer(OK),
            (b"CLIENT", [what, ..]) if is(what, "SETINFO") || is(what, "SETNAME") => {
                Command::Answer(OK)
            }
            (b"CLIENT", [what]) if is(what, "GETNAME") => Command::Answer(Fixed::Null),
            (b"INFO", _) => Command::Answer(Fixed::Text(INFO)),
            (b"COMMAND", [what, ..]) if is(what, "DOCS") => Command::Answer(Fixed::EmptyMap),
            (b"COMMAND", []) => Command::Answer(Fixed::EmptyList),
            (b"CONFIG", [what, _, ..]) if is(what, "GET") => Command::Answer(Fixed::EmptyMap),
            (b"AUTH", &[token] | &[_, token]) => Command::Auth(token),
            (b"HELLO", _) => hello(arguments).ok_or_else(wrong)?,
            (b"MULTI", []) => Command::Multi,
            (b"EXEC", []) => Command::Exec,
            (b"DISCARD", []) => Command::Discard,
            (b"QUIT", _) => Command::Quit,
            (b"POST" | b"HOST:", _) => Command::FromBrowser,
            (b"INCR" | b"INCRBY" | b"NEXT" | b"GET" | b"EXISTS" | b"AUTH" | b"SELECT", _) => {
                return Err(wrong());
            }
            _ => {
                return Err(Kind::NotFound.because(format!(
                    "unknown command or subcommand '{}'; idlease has INCR, INCRBY, NEXT, GET and EXISTS",
                    shown()
                )));
            }
        })
    }
}

fn count_of(word: &[u8]) -> Result<u64, Problem> {
    let count = str::from_utf8(word).ok().and_then(|text| text.parse().ok());
    count.ok_or_else(|| Kind::Malformed.because("value is not an integer or out of range"))
}

/// `HELLO [version [AUTH user token] [SETNAME name]]`
fn hello<'a>(arguments: &[&'a [u8]]) -> Option<Command<'a>> {
    let (version, mut rest, mut token) =
        (arguments.first().copied(), arguments.get(1..).unwrap_or_default(), None);
    loop {
        rest = match rest {
            [] => return Some(Command::Hello { version, token }),
            [option, _, given, rest @ ..] if option.eq_ignore_ascii_case(b"AUTH") => {
                token = Some(*given);
                rest
            }
            [option, _, rest @ ..] if option.eq_ignore_ascii_case(b"SETNAME") => rest,
            _ => return None,
        };
    }
}
