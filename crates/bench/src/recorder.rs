//! The Prometheus recorder, which every measurement runs with.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use metrics_exporter_prometheus::PrometheusBuilder;

/// Installs the recorder, and serves its metrics at `listen` if that is given.
pub fn install(listen: Option<SocketAddr>) -> Result<()> {
    match listen {
        Some(address) => PrometheusBuilder::new()
            .with_http_listener(address)
            .install()
            .with_context(|| format!("cannot serve metrics at {address}")),
        None => Ok(PrometheusBuilder::new().install_recorder().map(drop)?),
    }
}
