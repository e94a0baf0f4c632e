//! `idlease serve`.

use std::{
    env::{self, VarError},
    fs,
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, value_parser};
use idlease_client::{Client, Error, Prefetch, prometheus};
use idlease_server::{Options, Tokens};
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::Runtime,
};

use crate::{failure::Failure, store::StoreArgs};

/// File descriptors that are wanted beside those of the connections.
const SPARE_FILES: u64 = 256;

/// The `tracing` target that confirms a SIGHUP.
pub const TOKENS_LOG: &str = "idlease::tokens";

#[derive(Args)]
#[command(after_help = "IDLEASE_TOKEN sets one token that may do everything.")]
pub struct Serve {
    /// The address; beyond loopback it needs tokens or --allow-anonymous
    #[arg(long, value_name = "IP:PORT", env = "IDLEASE_LISTEN", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,

    /// Also speak the Redis protocol at this address, so that INCR works as it did
    #[arg(long, value_name = "IP:PORT", env = "IDLEASE_RESP")]
    resp: Option<SocketAddr>,

    /// A file with lines of TOKEN read|take|admin SEQUENCE..., where a name may end in *, or in /PARTITION
    #[arg(long, value_name = "FILE", env = "IDLEASE_TOKENS", hide_env_values = true)]
    tokens: Option<PathBuf>,

    /// Let callers without a token read and take, as Leaf's clients need, but change nothing
    #[arg(long)]
    allow_anonymous: bool,

    /// The most open connections
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = Options::default().max_connections as u32)]
    max_connections: u32,

    /// How long a peer may stay idle, take over its headers or body, or leave a reply unread
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=86_400))]
    #[arg(default_value_t = Options::default().peer_timeout.as_secs())]
    peer_timeout: u64,
}

impl Serve {
    pub fn run(self, store: &StoreArgs, out: &mut impl Write) -> Result<(), Failure> {
        let mut options = self.options()?;
        let files = u64::from(self.max_connections) + SPARE_FILES;
        if let Ok(limit) = rlimit::increase_nofile_limit(files)
            && limit < files
        {
            tracing::warn!(
                "only {limit} files may be open, which is too few for --max-connections"
            );
        }
        Runtime::new().map_err(failed("start the server's threads"))?.block_on(async {
            #[cfg(unix)]
            reload_on_hangup(self.tokens.clone(), options.tokens.clone())
                .map_err(failed("watch for signals"))?;
            let broker = store.builder()?.broker()?;
            let (url, reached) = (broker.store().url().to_owned(), broker.reach_store().await);
            broker.close().await;
            // If the store is there, the address is printed only once requests can be answered.
            let connected = match reached {
                Err(error) if error.is_retryable() => None,
                _ => Some(connect_in_time(store).await?),
            };
            let connecting = async {
                match connected {
                    Some(client) => Ok(client),
                    None => connect_in_time(store).await,
                }
            };
            let stop = stop_signal().map_err(failed("watch for signals"))?;
            let bind = |address| self.bind(address).map_err(failed(format!("listen on {address}")));
            let listener = bind(self.listen)?;
            options.resp = self.resp.map(bind).transpose()?;
            writeln!(out, "serving {url} at http://{}", listener.local_addr()?)?;
            if let Some(resp) = &options.resp {
                writeln!(out, "and by the Redis protocol at redis://{}", resp.local_addr()?)?;
            }
            Ok(idlease_server::serve_once_connected(listener, connecting, options, stop).await?)
        })
    }

    fn options(&self) -> Result<Options, Failure> {
        let mut options = Options::default();
        options.tokens = read_tokens(self.tokens.as_deref(), Tokens::parse)?;
        options.allow_anonymous = self.allow_anonymous;
        options.max_connections = self.max_connections as usize;
        options.peer_timeout = Duration::from_secs(self.peer_timeout);
        [self.listen]
            .into_iter()
            .chain(self.resp)
            .try_for_each(|address| options.check(address))?;
        options.metrics = Some(prometheus::install()?);
        Ok(options)
    }

    /// With a backlog that lets all callers connect at once.
    fn bind(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(self.max_connections.clamp(128, 65_535))
    }
}

/// Waits for the store for as long as waiting can help.
async fn connect_in_time(store: &StoreArgs) -> Result<Client, Error> {
    loop {
        match store.connect(Prefetch::default()).await {
            Err(error) if error.is_retryable() => {}
            connected => return connected,
        }
    }
}

/// Those of the file, and the one of `IDLEASE_TOKEN`.
fn read_tokens(
    file: Option<&Path>,
    parse: fn(&str) -> Result<Tokens, Error>,
) -> Result<Tokens, Failure> {
    // The path is not shown: by a slip it may be a token.
    let text =
        file.map(fs::read_to_string).transpose().map_err(failed("read the file of tokens"))?;
    let mut tokens = text.as_deref().map(parse).transpose()?.unwrap_or_default();
    let added = match env::var("IDLEASE_TOKEN") {
        Ok(token) => tokens.add_admin(&token),
        Err(VarError::NotPresent) => Ok(()),
        Err(VarError::NotUnicode(_)) => Err(Error::Invalid("it is not text".to_owned())),
    };
    added.map_err(|error| Error::Invalid(format!("IDLEASE_TOKEN: {error}")))?;
    Ok(tokens)
}

/// Reads the file again at each SIGHUP. If it is bad, the tokens stay as they are.
#[cfg(unix)]
fn reload_on_hangup(file: Option<PathBuf>, tokens: Tokens) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() && file.is_some() {
            let new = read_tokens(file.as_deref(), Tokens::parse_any);
            match new.and_then(|new| Ok(tokens.replace(&new)?)) {
                Ok(()) => tracing::info!(target: TOKENS_LOG, "read the tokens again"),
                Err(failure) => tracing::warn!("keeping the tokens as they were: {failure}"),
            }
        }
    });
    Ok(())
}

fn failed(action: impl Into<String>) -> impl FnOnce(io::Error) -> Failure {
    |error| Failure::System(action.into(), error)
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
