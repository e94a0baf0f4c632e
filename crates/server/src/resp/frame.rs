//! Splitting bytes into commands.
//!
//! A command is an array of bulk strings, or a line of words as people type it. The general parsers
//! of the `redis` and `redis-protocol` crates take no such lines, and allocate for each command.

use crate::connections::MAX_HEAD;

/// How many words of a command are kept. `HELLO 3 AUTH user token SETNAME name` is the longest.
const MOST_WORDS: usize = 8;

/// One command, which may have no word.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Frame<'a> {
    words: [&'a [u8]; MOST_WORDS],
    /// How many words it has, those that are not kept too.
    count: usize,
    /// How many bytes it takes.
    pub length: usize,
}

/// Why there is no command at the start of some bytes.
#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    Incomplete,
    Broken(&'static str),
}

const TOO_LONG: Fault = Fault::Broken("a command is at most 32 KiB long");

impl<'a> Frame<'a> {
    /// Reads the command that `bytes` begin with.
    pub fn parse(bytes: &'a [u8]) -> Result<Frame<'a>, Fault> {
        let head = &bytes[..bytes.len().min(MAX_HEAD)];
        let parsed = if head.starts_with(b"*") { Frame::array(head) } else { Frame::line(head) };
        match parsed {
            Err(Fault::Incomplete) if head.len() == MAX_HEAD => Err(TOO_LONG),
            parsed => parsed,
        }
    }

    /// Its words, unless it has more than any command here takes.
    pub fn words(&self) -> Option<&[&'a [u8]]> {
        self.words.get(..self.count)
    }

    pub fn name(&self) -> &'a [u8] {
        self.words[0]
    }

    fn push(&mut self, word: &'a [u8]) {
        if let Some(place) = self.words.get_mut(self.count) {
            *place = word;
        }
        self.count += 1;
    }

    fn array(bytes: &'a [u8]) -> Result<Frame<'a>, Fault> {
        let (mut frame, (count, mut rest)) = (Frame::default(), length_after(b'*', bytes)?);
        for _ in 0..count {
            let (length, after) = length_after(b'$', rest)?;
            let (word, after) = after.split_at_checked(length).ok_or(Fault::Incomplete)?;
            frame.push(word);
            rest = after_line_end(after)?;
        }
        Ok(Frame { length: bytes.len() - rest.len(), ..frame })
    }

    fn line(bytes: &'a [u8]) -> Result<Frame<'a>, Fault> {
        let end = bytes.iter().position(|&byte| byte == b'\n').ok_or(Fault::Incomplete)?;
        if bytes[..end].iter().any(|byte| matches!(byte, b'"' | b'\'')) {
            return Err(Fault::Broken("a typed line takes no quotes; use a Redis client"));
        }
        let mut frame = Frame { length: end + 1, ..Frame::default() };
        let words = bytes[..end].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        words.for_each(|word| frame.push(word));
        Ok(frame)
    }
}

/// The number on a line that begins with `mark`, and what follows that line.
fn length_after(mark: u8, bytes: &[u8]) -> Result<(usize, &[u8]), Fault> {
    let (&first, digits) = bytes.split_first().ok_or(Fault::Incomplete)?;
    let mut length = 0;
    for (at, &byte) in digits.iter().enumerate().filter(|_| first == mark) {
        match byte {
            _ if length > MAX_HEAD => return Err(TOO_LONG),
            b'0'..=b'9' => length = 10 * length + usize::from(byte - b'0'),
            _ if at > 0 => return Ok((length, after_line_end(&digits[at..])?)),
            _ => return Err(Fault::Broken("a length is no number")),
        }
    }
    Err(if first == mark {
        Fault::Incomplete
    } else {
        Fault::Broken("a command holds only bulk strings")
    })
}

fn after_line_end(bytes: &[u8]) -> Result<&[u8], Fault> {
    match bytes {
        [b'\r', b'\n', rest @ ..] => Ok(rest),
        [] | [b'\r'] => Err(Fault::Incomplete),
        _ => Err(Fault::Broken("a line does not end where its length says")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_incomplete_until_its_last_byte() {
        for whole in [&b"*2\r\n$4\r\nINCR\r\n$3\r\na\r\n\r\n"[..], b" INCR  a\r\n"] {
            for cut in 0..whole.len() {
                assert_eq!(Frame::parse(&whole[..cut]), Err(Fault::Incomplete));
            }
            let twice = whole.repeat(2);
            let frame = Frame::parse(&twice).unwrap();
            assert_eq!((frame.name(), frame.count, frame.length), (&b"INCR"[..], 2, whole.len()));
        }
    }

    #[test]
    fn what_can_never_be_a_command_is_refused_at_once() {
        let long = vec![b'a'; MAX_HEAD];
        for broken in
            [&b"*1\r\n*1\r\n"[..], b"*-1\r\n", b"*1\r\n$9999999\r", b"*1\r\n$1\r\nab", &long]
        {
            assert!(matches!(Frame::parse(broken), Err(Fault::Broken(_))), "{broken:?}");
        }
    }
}
