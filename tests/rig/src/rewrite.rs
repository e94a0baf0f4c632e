//! Changing the Lua scripts that a client sends to Redis, so that they see what a test wants.

/// No script has this digest, so Redis answers `NOSCRIPT`.
const UNKNOWN_DIGEST: &[u8] = &[b'0'; 40];

/// Follows the commands of one connection. It does so even while there is nothing to replace,
/// because rewriting may begin in the middle of a command.
#[derive(Default)]
pub(crate) struct Rewriter {
    /// The beginning of a command whose end has yet to arrive.
    unfinished: Vec<u8>,
    /// How much of `unfinished` was passed on already.
    sent: usize,
    /// Set for good once the client has sent anything but arrays of strings: SQL, HTTP or TLS.
    is_other_protocol: bool,
}

enum Stop {
    Unfinished,
    OtherProtocol,
}

impl Rewriter {
    /// What to send to the server now that `bytes` have arrived. Counts each script it changes.
    pub(crate) fn pass(
        &mut self,
        bytes: &[u8],
        replacements: &[(String, String)],
        rewritten: &mut usize,
    ) -> Vec<u8> {
        if self.is_other_protocol {
            return bytes.to_vec();
        }
        self.unfinished.extend(bytes);
        let (mut rest, mut passed) = (&self.unfinished[..], Vec::new());
        let stop = loop {
            let (words, after) = match command(rest) {
                Ok(parsed) => parsed,
                Err(stop) => break stop,
            };
            if replacements.is_empty() || self.sent > 0 {
                passed.extend(&rest[self.sent..rest.len() - after.len()]);
            } else {
                passed.extend(rewrite(&words, replacements, rewritten));
            }
            (rest, self.sent) = (after, 0);
        };
        self.is_other_protocol = matches!(stop, Stop::OtherProtocol);
        if self.is_other_protocol || replacements.is_empty() || self.sent > 0 {
            passed.extend(&rest[self.sent..]);
            self.sent = rest.len();
        }
        self.unfinished.drain(..self.unfinished.len() - rest.len());
        passed
    }
}

fn rewrite(words: &[&[u8]], replacements: &[(String, String)], rewritten: &mut usize) -> Vec<u8> {
    let mut words: Vec<Vec<u8>> = words.iter().map(|word| word.to_vec()).collect();
    if let [name, script, ..] = &mut words[..] {
        match &name.to_ascii_uppercase()[..] {
            b"EVALSHA" | b"EVALSHA_RO" => *script = UNKNOWN_DIGEST.to_vec(),
            b"EVAL" | b"EVAL_RO" => {
                let source = String::from_utf8_lossy(script).into_owned();
                let changed =
                    replacements.iter().fold(source, |text, (from, to)| text.replace(from, to));
                *rewritten += usize::from(changed.as_bytes() != script);
                *script = changed.into_bytes();
            }
            _ => {}
        }
    }
    let mut encoded = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        encoded.extend([format!("${}\r\n", word.len()).as_bytes(), &word, b"\r\n"].concat());
    }
    encoded
}

/// The words of the first command, and what follows it.
fn command(bytes: &[u8]) -> Result<(Vec<&[u8]>, &[u8]), Stop> {
    let (count, mut rest) = length(b'*', bytes)?;
    let mut words = Vec::new();
    for _ in 0..count {
        let (size, body) = length(b'$', rest)?;
        rest = body.get(size + 2..).ok_or(Stop::Unfinished)?;
        words.push(&body[..size]);
    }
    Ok((words, rest))
}

/// The number on a line such as `*3` or `$12`, and what follows the line.
fn length(sign: u8, bytes: &[u8]) -> Result<(usize, &[u8]), Stop> {
    if *bytes.first().ok_or(Stop::Unfinished)? != sign {
        return Err(Stop::OtherProtocol);
    }
    let end = bytes.iter().position(|&byte| byte == b'\n').ok_or(Stop::Unfinished)?;
    let number = String::from_utf8_lossy(&bytes[1..end]).trim_end().parse::<u32>();
    Ok((number.map_err(|_| Stop::OtherProtocol)? as usize, &bytes[end + 1..]))
}
