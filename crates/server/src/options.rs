//! What the operator chooses.

use std::{net::SocketAddr, time::Duration};

use idlease_client::{Error, Result, prometheus::PrometheusHandle};
use tokio::net::TcpListener;

use crate::Tokens;

/// How a server runs. The default suits a listener on loopback.
#[derive(Debug)]
#[non_exhaustive]
pub struct Options {
    /// Who may do what. Without any, every program on this host may do everything.
    pub tokens: Tokens,
    /// Lets callers without a token read and take, but not change anything.
    pub allow_anonymous: bool,
    /// The most open connections, on both listeners together. One more is answered 503 and closed.
    pub max_connections: usize,
    /// How long a peer may stay idle, take over its headers or its body, or leave a reply unread.
    pub peer_timeout: Duration,
    /// A second listener, which speaks the Redis protocol under the same rules. Its connections
    /// may stay idle once they are logged in, since clients keep them in pools.
    pub resp: Option<TcpListener>,
    /// The recorder that `/metrics` shows, from [`idlease_client::prometheus::install`].
    pub metrics: Option<PrometheusHandle>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            tokens: Tokens::default(),
            allow_anonymous: false,
            max_connections: 4096,
            peer_timeout: Duration::from_secs(30),
            resp: None,
            metrics: None,
        }
    }
}

impl Options {
    /// Checks that it is safe to listen on `address`.
    ///
    /// # Errors
    /// `Invalid` beyond loopback, unless there are tokens or anonymous use is allowed.
    pub fn check(&self, address: SocketAddr) -> Result<()> {
        if self.trusts_everyone() && !address.ip().to_canonical().is_loopback() {
            return Err(Error::Invalid(format!(
                "other hosts can reach {address}: set IDLEASE_TOKEN, pass --tokens FILE, or let \
                 anyone take IDs with --allow-anonymous"
            )));
        }
        Ok(())
    }

    pub(crate) fn needs_token(&self) -> bool {
        !(self.tokens.is_empty() || self.allow_anonymous)
    }

    pub(crate) fn trusts_everyone(&self) -> bool {
        self.tokens.is_empty() && !self.allow_anonymous
    }
}
