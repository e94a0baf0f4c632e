//! Tells Redis's failures that pass from those that need a change of setup.

use redis::{ErrorKind, RedisError};

use crate::error::Error;

/// The commands that a Redis user needs, as ACL rules.
pub const ACL_COMMANDS: &str = "+eval +evalsha +info +time +get +mget +set +incrby +del +exists \
    +expire +persist +hget +hgetall +hset +hsetnx +hexists +hdel +sadd +sscan";

/// What a user needs besides in a cluster.
pub const ACL_CLUSTER_COMMANDS: &str = "+cluster|slots +asking";

/// These come with the code `ERR`, in reply to a login too. Redis 6.2 wraps a script's own
/// failure in that.
const PASSING: [&str; 6] =
    ["OOM", "MISCONF", "READONLY", "NOREPLICAS", "max number of clients", "cluster is down"];

/// twemproxy answers with `ERR` too, and the system's words for why it did not reach Redis.
fn is_from_a_proxy(detail: &str) -> bool {
    let starts = ["Connection ", "Broken pipe", "No route", "Network is", "Host is", "Operation "];
    detail == "unknown" || starts.iter().any(|start| detail.starts_with(start))
}

/// `is_single` says that `url` is that of one server.
pub(super) fn explain(error: &RedisError, url: &str, is_single: bool) -> Error {
    let text = error.to_string();
    let setup = |advice: &str| Error::setup(url, format!("{text}; {advice}"));
    match (error.kind(), error.code()) {
        (ErrorKind::InvalidClientConfig, _) if text.contains("unusable certificate") => setup(
            "the URL's files must be PEM, with X.509 version 3 and a key that is not encrypted",
        ),
        (ErrorKind::InvalidClientConfig, _) => setup("check the URL"),
        (_, None) if text.contains("invalid peer certificate") => setup(
            "check the host's name, or name the certificate's signer by ?cacert=FILE or SSL_CERT_FILE",
        ),
        (_, None) if text.contains("fatal alert") && !text.contains("InternalError") => {
            setup("the server may want a client certificate that it trusts: ?cert=FILE&key=FILE")
        }
        (_, Some("NOPERM")) => setup(&needs()),
        _ if PASSING.iter().any(|passing| text.contains(passing)) => Error::unavailable(url, text),
        (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
            setup("check the user and password in the URL")
        }
        (_, Some("DENIED")) => Error::setup(url, text),
        (_, Some("MOVED")) if is_single => setup("use a redis+cluster:// URL"),
        (_, Some("NOLINEAGE")) => setup(Error::NO_LINEAGE),
        _ if text.contains("WRONGTYPE") => Error::Unreadable(format!("{text} (in {url})")),
        (_, Some("ERR")) if !error.detail().is_some_and(is_from_a_proxy) => setup(&needs()),
        _ => Error::unavailable(url, text),
    }
}

fn needs() -> String {
    format!(
        "idlease needs Redis 6.2 or later, its keys, and these commands, inside scripts too: \
         {ACL_COMMANDS}; in a cluster also {ACL_CLUSTER_COMMANDS}, and for a database other than \
         0, +select. Without INFO it cannot read the lineage; where that cannot be granted, use a \
         SQL store"
    )
}
