//! Tokens, and what each may do. Only their digests are kept, so none can reach a log.

use std::sync::Arc;

use idlease_broker::{check_name, fold_partition};
use idlease_client::{Error, Result};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// What a token may do. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Read,
    Take,
    Admin,
}

impl Role {
    fn named(word: &str) -> Option<Role> {
        let roles = [("read", Role::Read), ("take", Role::Take), ("admin", Role::Admin)];
        roles.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, role)| role)
    }
}

/// A role on the sequences that `pattern` matches, and perhaps only on some of their partitions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scope {
    role: Role,
    pattern: String,
    partitions: Option<String>,
}

/// How much of a sequence a scope must cover.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Whole,
    Any,
    /// The partition of exactly this spelling.
    Spelled(&'a str),
    /// This partition in any spelling.
    Folded(&'a str),
}

impl Scope {
    /// Reads `SEQUENCE` or `SEQUENCE/PARTITION`, where the partition is percent-encoded.
    fn parse(role: Role, word: &str) -> Option<Scope> {
        let (pattern, partitions) =
            word.split_once('/').map_or((word, None), |(a, b)| (a, Some(b)));
        let is_sound =
            pattern == "*" || check_name(pattern.strip_suffix('*').unwrap_or(pattern)).is_ok();
        let partitions = partitions.map(|text| percent_decode_str(text).decode_utf8());
        let partitions = partitions.transpose().ok()?.map(|text| text.into_owned());
        // Decoding must not make a wildcard of a name that ends in a star.
        let has_false_star =
            partitions.as_ref().is_some_and(|p| p.ends_with('*') != word.ends_with('*'));
        (is_sound && !has_false_star && partitions.as_deref() != Some("")).then(|| Scope {
            role,
            pattern: pattern.to_owned(),
            partitions,
        })
    }

    pub fn covers(&self, role: Role, name: &str, part: Part) -> bool {
        let has_part = match (self.partitions.as_deref(), part) {
            (None, _) | (_, Part::Any) => true,
            (Some(_), Part::Whole) => false,
            (Some(own), Part::Spelled(partition)) => matches(own, partition),
            (Some(own), Part::Folded(partition)) => {
                let (own, is_start) = own.strip_suffix('*').map_or((own, false), |own| (own, true));
                let (own, partition) = (fold_partition(own), fold_partition(partition));
                if is_start { partition.starts_with(&*own) } else { partition == own }
            }
        };
        self.role >= role && matches(&self.pattern, name) && has_part
    }
}

/// A pattern is one name, or all that begin with what stands before a final `*`.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

/// A token's digest, and what it may do.
type Entry = ([u8; 32], Arc<[Scope]>);

/// The tokens that a server accepts. Clones share them.
#[derive(Clone, Default)]
pub struct Tokens(Arc<RwLock<Vec<Entry>>>);

impl Tokens {
    /// Reads lines of `TOKEN ROLE SEQUENCE...`, where a role is `read`, `take` or `admin`, and a
    /// sequence may end in `*`, or in `/PARTITION`. A word that begins with `#` begins a comment.
    ///
    /// # Errors
    /// `Invalid`, with the line's number but none of its words, or if there is no token.
    pub fn parse(text: &str) -> Result<Tokens> {
        let tokens = Tokens::parse_any(text)?;
        match tokens.is_empty() {
            true => Err(Error::Invalid("the file of tokens holds none".to_owned())),
            false => Ok(tokens),
        }
    }

    /// The same for a text that may hold no token, as once the last has been revoked.
    ///
    /// # Errors
    /// `Invalid`, with the line's number but none of its words.
    pub fn parse_any(text: &str) -> Result<Tokens> {
        let mut tokens = Tokens::default();
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (index, line) in lines.enumerate() {
            let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let mut words: Vec<_> = words.collect();
            let at_line = |why| Error::Invalid(format!("line {} of the tokens: {why}", index + 1));
            let Some(&token) = words.first() else { continue };
            tokens.add_line(&words).map_err(at_line)?;
            // Quotes may be part of a token, or only stand around it.
            let inside = |quote| token.strip_prefix(quote)?.strip_suffix(quote);
            if let Some(bare) = ['"', '\''].into_iter().find_map(inside) {
                words[0] = bare;
                tokens.add_line(&words).map_err(at_line)?;
            }
        }
        Ok(tokens)
    }

    /// Adds a token that may do everything.
    ///
    /// # Errors
    /// `Invalid` if it is empty, or could not be sent in a header.
    pub fn add_admin(&mut self, token: &str) -> Result<()> {
        self.add_line(&[token, "admin", "*"]).map_err(|reason| Error::Invalid(reason.to_owned()))
    }

    /// Puts `new` in the place of these, in every clone. Connections of the Redis protocol are closed
    /// if their token's rights have changed. If `new` has none, every token is refused.
    ///
    /// # Errors
    /// `Invalid` if these have no token, since a server without any follows other rules.
    pub fn replace(&self, new: &Tokens) -> Result<()> {
        if self.is_empty() {
            return Err(Error::Invalid("tokens cannot be switched on here".to_owned()));
        }
        let mut new = new.0.read().clone();
        if new.is_empty() {
            // No token has this digest. It keeps the server asking for one.
            new.push(([0; 32], Arc::default()));
        }
        let mut entries = self.0.write();
        let kept = |entry| entries.iter().find(|old| **old == entry).cloned().unwrap_or(entry);
        *entries = new.into_iter().map(kept).collect();
        Ok(())
    }

    /// Whether what [`Tokens::scopes`] once gave still holds.
    pub(crate) fn still_grant(&self, scopes: &Arc<[Scope]>) -> bool {
        self.0.read().iter().any(|(_, each)| Arc::ptr_eq(each, scopes))
    }

    fn add_line(&mut self, words: &[&str]) -> Result<(), &'static str> {
        let [token, role, patterns @ ..] = words else {
            return Err("write TOKEN ROLE SEQUENCE...");
        };
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a token is one or more ASCII characters, without spaces");
        }
        let role = Role::named(role).ok_or("the second word must be read, take or admin")?;
        if patterns.windows(3).any(|words| Role::named(words[1]).is_some()) {
            return Err("a second role stands among the names, as if two lines had been joined");
        }
        let added: Option<Vec<_>> = patterns.iter().map(|word| Scope::parse(role, word)).collect();
        let added = added.filter(|added| !added.is_empty()).ok_or(
            "after the role come SEQUENCE or SEQUENCE/PARTITION, and each name may end in *",
        )?;
        let digest = Sha256::digest(token).into();
        let mut entries = self.0.write();
        match entries.iter_mut().find(|(each, _)| *each == digest) {
            Some((_, scopes)) => *scopes = scopes.iter().cloned().chain(added).collect(),
            None => entries.push((digest, added.into())),
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    /// Compares digests, all of them and each in constant time, so timing tells nothing of a token.
    pub(crate) fn scopes(&self, token: &[u8]) -> Option<Arc<[Scope]>> {
        let digest = Sha256::digest(token);
        let entries = self.0.read();
        let matching = entries.iter().filter(|(each, _)| each.ct_eq(&digest[..]).into());
        matching.fold(None, |_, (_, scopes)| Some(scopes.clone()))
    }
}

impl std::fmt::Debug for Tokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.read().iter().map(|(_, scopes)| scopes)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_one_token_add_up() {
        let tokens = Tokens::parse("# shop\n\nt1 take orders shop:*\nt1 admin test\n").unwrap();
        let may = |role, name| {
            tokens.scopes(b"t1").unwrap().iter().any(|s| s.covers(role, name, Part::Whole))
        };
        assert!(may(Role::Read, "orders") && may(Role::Take, "shop:a") && may(Role::Admin, "test"));
        assert!(!may(Role::Admin, "orders") && !may(Role::Take, "orders2") && !may(Role::Read, ""));
        assert!(tokens.scopes(b"t").is_none() && tokens.scopes(b"").is_none());
    }

    #[test]
    fn a_file_from_any_editor_gives_the_same_rights() {
        for text in ["\u{feff}# shop\r\na take orders\r\nb read *\r\n", "a Take orders\rb READ *"] {
            let tokens = Tokens::parse(text).unwrap();
            let may = |name| {
                tokens.scopes(b"a").unwrap().iter().any(|s| s.covers(Role::Take, name, Part::Whole))
            };
            assert!(may("orders") && !may("other") && tokens.scopes(b"b").is_some(), "{text:?}");
        }
        let joined = Tokens::parse("a take ordersb read *").unwrap_err();
        assert!(joined.to_string().contains("joined"), "{joined}");
    }

    #[test]
    fn a_bad_line_is_named_but_not_quoted() {
        for line in [
            "hunter2",
            "take hunter2 *",
            "a take",
            "a take hunter2/",
            "a take hunter2/%2A",
            "hunter2é take *",
        ] {
            let error = Tokens::parse(&format!("ok take *\n{line}")).unwrap_err().to_string();
            assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
        }
        assert!(Tokens::parse("# nothing\n").is_err());
    }
}
