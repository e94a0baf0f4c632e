//! Serves a [`Client`](idlease_client::Client)'s sequences over HTTP, and by the Redis protocol.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = idlease_client::Client::connect("redis://127.0.0.1:6379").await?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
//! let options = idlease_server::Options::default();
//! idlease_server::serve(listener, client, options, std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod app;
mod browser;
mod budget;
mod caller;
mod catalog;
mod connections;
mod extract;
mod options;
mod paced;
mod problem;
mod resp;
mod routes;
mod tokens;

pub use connections::{serve, serve_once_connected};
pub use options::Options;
pub use tokens::Tokens;
