//! Puts a store further away.

use std::time::Duration;

use anyhow::{Context, Result};
use idlease_rig::Proxy;
use url::Url;

/// A proxy that adds `round_trip`, and the URL that reaches `store` through it.
pub fn behind_proxy(store: &str, round_trip: Duration) -> Result<(Proxy, String)> {
    let local = Url::parse(store).ok().filter(|url| {
        matches!(url.host_str(), Some("127.0.0.1" | "localhost")) && !url.scheme().contains('+')
    });
    let (port, mut url) = local.and_then(|url| Some((url.port()?, url))).context(
        "--latency needs a single server whose URL names 127.0.0.1 or localhost, and a port",
    )?;
    let proxy = Proxy::to(port);
    proxy.set_delay(round_trip);
    url.set_port(Some(proxy.port())).expect("a URL with a port can have another");
    Ok((proxy, url.into()))
}
