//! A Prometheus scrape endpoint, for a service that has no `metrics` recorder of its own.
//!
//! ```no_run
//! idlease_client::prometheus::listen()?; // http://127.0.0.1:9464/metrics
//! # Ok::<(), idlease_client::Error>(())
//! ```

use std::{
    fmt::Display,
    net::{Ipv4Addr, SocketAddr},
    thread,
    time::Duration,
};

use idlease_broker::{Error, Result};
pub use metrics_exporter_prometheus::PrometheusHandle;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};

use crate::metrics::{LEASE_BUCKETS, LEASE_DURATION};

/// How often samples are folded into buckets, so that they do not pile up between scrapes.
const UPKEEP: Duration = Duration::from_secs(5);

/// Serves the process's metrics at `http://127.0.0.1:9464/metrics`. See [`listen_on`].
pub fn listen() -> Result<()> {
    listen_on((Ipv4Addr::LOCALHOST, 9464))
}

/// Installs the process's recorder, and serves it at `address` to anyone who can reach that. It
/// has a thread of its own, so it answers however busy the application's runtime is.
///
/// # Errors
/// `Setup` if the address is taken, or the process has a recorder already.
pub fn listen_on(address: impl Into<SocketAddr>) -> Result<()> {
    let builder = builder()?.with_http_listener(address).upkeep_timeout(UPKEEP);
    // Called outside any runtime, `install` starts its own.
    let installer = thread::Builder::new().spawn(|| builder.install().map_err(failed));
    installer.map_err(failed)?.join().map_err(|_| failed("its thread panicked"))?
}

/// Installs the process's recorder without an endpoint. Serve the handle's `render()` yourself.
///
/// # Errors
/// `Setup` if the process has a recorder already.
pub fn install() -> Result<PrometheusHandle> {
    let handle = builder()?.install_recorder().map_err(failed)?;
    let kept = handle.clone();
    let upkeep = move || {
        loop {
            thread::sleep(UPKEEP);
            kept.run_upkeep();
        }
    };
    thread::Builder::new().name("idlease-metrics".to_owned()).spawn(upkeep).map_err(failed)?;
    Ok(handle)
}

fn builder() -> Result<PrometheusBuilder> {
    PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Full(LEASE_DURATION.to_owned()), LEASE_BUCKETS)
        .map_err(failed)
}

fn failed(cause: impl Display) -> Error {
    Error::Setup { store: "the Prometheus exporter".to_owned(), cause: cause.to_string() }
}
