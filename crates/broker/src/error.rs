//! The one error type, shaped by the caller's next move.

use crate::Cause;

/// The result of any idlease call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. No variant ever holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
// No part is smaller than a word. Seven bytes of padding would be copied in overlapping halves with
// every `Result`, which stalls the processor for longer than taking an ID does.
#[repr(u64)]
pub enum Error {
    /// A name, URL, count, format or other argument is wrong. Nothing was consumed.
    #[error("{0}")]
    Invalid(String),

    /// The store holds no sequence of this name.
    #[error("no sequence \"{name}\" in {store}{}{}", suggest(.nearest.as_deref()), warn_of_loss(.store))]
    NotFound {
        /// The name that was asked for.
        name: String,
        /// The store that was asked; the ledger, if there is one.
        store: String,
        /// An existing name that differs by a slip of the hand.
        nearest: Option<String>,
    },

    /// The store holds something else under this name than the call requires.
    #[error("sequence \"{name}\" {reason}")]
    Conflict {
        /// The sequence.
        name: String,
        /// What differs.
        reason: String,
    },

    /// Fewer IDs are left than were asked for. Nothing was consumed.
    #[error(
        "{counter} is exhausted: {left} left up to its maximum of {max}, though other processes may \
         still hold some unless it is strict; {remedy}"
    )]
    Exhausted {
        /// The sequence, with its partition and period.
        counter: String,
        /// How many IDs the store can still lease.
        left: u64,
        /// The largest ID or serial.
        max: i64,
        /// What makes room.
        remedy: &'static str,
    },

    /// Leasing has stopped, because the store cannot show which IDs are in use.
    #[error("{counter} needs a floor: {cause}. {remedy}")]
    NeedsFloor {
        /// The sequence, with its partition and period.
        counter: String,
        /// What happened.
        cause: Cause,
        /// The highest value that the store or a running client knows of.
        last_known: Option<i64>,
        /// The command that resumes leasing, and how to make that automatic.
        remedy: String,
    },

    /// The store or the ledger did not answer, or cannot serve just now.
    #[error("{store} is unavailable: {cause}")]
    Unavailable {
        /// The store or ledger.
        store: String,
        /// Its own account of the failure.
        cause: String,
    },

    /// The store or the ledger cannot be used as it is set up: a password, a grant, a ledger.
    #[error("cannot use {store}: {cause}")]
    Setup {
        /// The store or ledger.
        store: String,
        /// What is wrong, and what to change.
        cause: String,
    },

    /// Something in the store is damaged, or was written by a newer release.
    #[error("cannot read stored data: {0}")]
    Unreadable(String),

    /// `try_next` found no ID buffered. A refill is under way.
    #[error("no ID is buffered just now")]
    Dry,

    /// The client was closed.
    #[error("the client is closed")]
    Closed,
}

impl Error {
    /// How the cause ends when a server is refused because it shows no whole lineage.
    pub(crate) const NO_LINEAGE: &str = "idlease could not tell when this server forgets, so it \
        is safe neither alone nor with a ledger. Use a SQL database as the store";

    const MAY_BE_LOST: &str = " (Redis may have lost it: if it was ever used and not deleted, \
                               `recover` it, since `create` would repeat its IDs)";

    /// What a `NotFound` adds if its store may have lost the sequence, for a message that leaves
    /// the store out. It is empty for any other error.
    pub fn warning_of_loss(&self) -> &'static str {
        if let Error::NotFound { store, .. } = self { warn_of_loss(store) } else { "" }
    }

    /// Whether the same call may succeed later with nobody's help.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Error::Unavailable { .. } | Error::Dry)
    }

    /// The variant's name in snake case, for metric labels and machine-readable output.
    pub fn code(&self) -> &'static str {
        match self {
            Error::Invalid(_) => "invalid",
            Error::NotFound { .. } => "not_found",
            Error::Conflict { .. } => "conflict",
            Error::Exhausted { .. } => "exhausted",
            Error::NeedsFloor { .. } => "needs_floor",
            Error::Unavailable { .. } => "unavailable",
            Error::Setup { .. } => "setup",
            Error::Unreadable(_) => "unreadable",
            Error::Dry => "dry",
            Error::Closed => "closed",
        }
    }

    pub(crate) fn conflict(name: &str, reason: impl Into<String>) -> Error {
        Error::Conflict { name: name.to_owned(), reason: reason.into() }
    }

    pub(crate) fn unavailable(store: &str, cause: impl ToString) -> Error {
        Error::Unavailable { store: store.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn setup(store: &str, cause: impl ToString) -> Error {
        Error::Setup { store: store.to_owned(), cause: cause.to_string() }
    }
}

/// Redis is named only where it has no ledger, and so cannot tell a lost name from an unknown one.
fn is_redis(store: &str) -> bool {
    ["redis", "valkey", "unix"].iter().any(|scheme| store.to_ascii_lowercase().starts_with(scheme))
}

fn warn_of_loss(store: &str) -> &'static str {
    if is_redis(store) { Error::MAY_BE_LOST } else { "" }
}

fn suggest(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("; did you mean \"{name}\"?")).unwrap_or_default()
}

/// Returns [`Error::Invalid`] with a formatted reason.
macro_rules! invalid {
    ($($reason:tt)*) => {
        return Err($crate::Error::Invalid(format!($($reason)*)))
    };
}
pub(crate) use invalid;
