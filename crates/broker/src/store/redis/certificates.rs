//! The certificates that a Redis URL names.

use std::path::PathBuf;

use redis::ConnectionAddr;

use crate::error::{Result, invalid};

/// Paths of PEM files. They are read for each connection, so they can be renewed in place.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "tls"), expect(dead_code))]
pub(super) struct Certificates {
    /// Whom to trust, in place of the system's authorities.
    pub authority: Option<PathBuf>,
    /// The client's certificate, and its key.
    pub own: Option<(PathBuf, PathBuf)>,
}

impl Certificates {
    /// They are named as in `redis-cli`.
    pub const OPTIONS: [&str; 3] = ["cacert", "cert", "key"];

    /// Reads the query of a URL that leads to `address`.
    pub fn from_options(query: &str, address: &ConnectionAddr) -> Result<Certificates> {
        let paths = Certificates::OPTIONS.map(|option| {
            let mut options = url::form_urlencoded::parse(query.as_bytes());
            options.find(|(key, _)| key == option).map(|(_, path)| PathBuf::from(&*path))
        });
        if paths.iter().any(Option::is_some) && !matches!(address, ConnectionAddr::TcpTls { .. }) {
            invalid!("cacert, cert and key are for TLS; begin the URL with rediss");
        }
        let [authority, certificate, key] = paths;
        if certificate.is_some() != key.is_some() {
            invalid!("a client certificate needs both cert=FILE and key=FILE in the URL");
        }
        Ok(Certificates { authority, own: certificate.zip(key) })
    }
}
