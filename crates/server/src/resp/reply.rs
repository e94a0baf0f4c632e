//! Writing replies, in version 2 or 3 of the protocol.

use super::command::Fixed;
use crate::problem::Problem;

/// The replies that have yet to be sent.
#[derive(Default)]
pub(super) struct Replies {
    pub bytes: Vec<u8>,
    pub is_version_3: bool,
}

impl Replies {
    /// A line of a mark and a number: an integer, or the head of something longer.
    #[inline]
    fn line(&mut self, mark: u8, number: impl itoa::Integer) {
        self.bytes.push(mark);
        self.bytes.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        self.line(b':', value);
    }

    pub fn text(&mut self, text: &[u8]) {
        self.line(b'$', text.len());
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// Begins a list of this many replies.
    pub fn list(&mut self, length: u64) {
        self.line(b'*', length);
    }

    /// Begins this many pairs of replies.
    pub fn map(&mut self, pairs: u64) {
        if self.is_version_3 { self.line(b'%', pairs) } else { self.list(2 * pairs) }
    }

    /// Text that is a whole reply already.
    pub fn raw(&mut self, reply: &str) {
        self.bytes.extend_from_slice(reply.as_bytes());
    }

    pub fn fixed(&mut self, reply: Fixed) {
        match reply {
            Fixed::Status(status) => ["+", status, "\r\n"].iter().for_each(|part| self.raw(part)),
            Fixed::Integer(value) => self.integer(value),
            Fixed::Text(text) => self.text(text.as_bytes()),
            Fixed::Null => self.raw(if self.is_version_3 { "_\r\n" } else { "$-1\r\n" }),
            Fixed::EmptyList => self.list(0),
            Fixed::EmptyMap => self.map(0),
        }
    }
}

/// A problem as an error, whose first word is one that Redis's clients know.
pub(crate) fn error_line(problem: &Problem) -> String {
    let word = match problem.code {
        "unauthorized" => "NOAUTH",
        "forbidden" => "NOPERM",
        "unavailable" | "closed" => "TRYAGAIN",
        "busy" => "ERR max number of clients reached:",
        _ => "ERR",
    };
    format!("-{word} {}\r\n", problem.detail.replace(char::is_control, " "))
}
