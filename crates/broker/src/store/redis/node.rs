//! One connection to one Redis server, made again whenever it is in doubt.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, ErrorKind, Pipeline, RedisError,
    RedisResult, Value, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use tokio::sync::Semaphore;

use super::{
    certificates::Certificates,
    direct::{self, Direct},
};

/// How long a connection or a reply may take. It is well below the time for which a recovery
/// waits, so no lease arrives after its ceiling should have been reported.
pub(super) const TIMEOUT: Duration = Duration::from_secs(1);

/// Requests beyond this wait here, where the time-out is not yet running.
pub(super) const IN_FLIGHT: usize = 128;

pub(super) struct Node {
    info: ConnectionInfo,
    #[cfg_attr(not(feature = "tls"), expect(dead_code))]
    certificates: Certificates,
    /// The names that its certificate may have in place of its IP address.
    pub other_names: Mutex<Vec<String>>,
    link: Mutex<Link>,
    connecting: tokio::sync::Mutex<()>,
    in_flight: Semaphore,
    direct: Direct,
}

#[derive(Default)]
struct Link {
    connection: Option<MultiplexedConnection>,
    /// Counts connections, so that an old one's failure does not drop its successor.
    generation: u64,
    /// The last failure to connect. It answers for all who were waiting at that moment.
    failure: Option<(Instant, RedisError)>,
}

impl Node {
    pub fn new(info: ConnectionInfo, certificates: Certificates) -> Node {
        let settings = info.redis_settings().clone().set_skip_set_lib_name();
        let tcp = TcpSettings::default().set_nodelay(true);
        Node {
            info: info.set_redis_settings(settings).set_tcp_settings(tcp),
            certificates,
            other_names: Mutex::default(),
            link: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
            in_flight: Semaphore::new(IN_FLIGHT),
            direct: Direct::default(),
        }
    }

    pub fn address(&self) -> &ConnectionAddr {
        self.info.addr()
    }

    /// Its name or IP address, unless it is a Unix socket.
    pub fn host(&self) -> Option<&str> {
        match self.address() {
            ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => Some(host),
            _ => None,
        }
    }

    /// Sends commands once, and returns their replies or the first error among them.
    pub async fn send(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let asked = Instant::now();
        let _permit = self.in_flight.acquire().await;
        let (mut connection, generation) = self.connection(asked).await?;
        let replies = if direct::is_wanted()
            && commands.len() == 1
            && let Some(replies) =
                Box::pin(self.direct.send(&self.info, generation, commands)).await
        {
            replies
        } else {
            connection.send_packed_commands(commands, 0, commands.len()).await
        };
        let replies =
            replies.and_then(|replies| replies.into_iter().map(Value::extract_error).collect());
        // After a time-out the socket may be silent for good, and after READONLY the address may
        // lead to a new primary.
        if replies.as_ref().is_err_and(|error| matches!(error.code(), None | Some("READONLY"))) {
            let mut link = self.link.lock();
            if link.generation == generation {
                link.connection = None;
            }
        }
        replies
    }

    async fn connection(&self, asked: Instant) -> RedisResult<(MultiplexedConnection, u64)> {
        let settled = || {
            let link = self.link.lock();
            let failure = link.failure.as_ref().filter(|(failed, _)| *failed > asked);
            let connected = link.connection.clone().map(|connection| (connection, link.generation));
            connected.map(Ok).or_else(|| failure.map(|(_, error)| Err(error.clone())))
        };
        if let Some(outcome) = settled() {
            return outcome;
        }
        let _connecting = self.connecting.lock().await;
        if let Some(outcome) = settled() {
            return outcome;
        }
        let outcome = Box::pin(self.connect()).await;
        let mut link = self.link.lock();
        link.generation += 1;
        link.connection = outcome.as_ref().ok().cloned();
        link.failure = outcome.as_ref().err().map(|error| (Instant::now(), error.clone()));
        Ok((outcome?, link.generation))
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        #[cfg(feature = "tls")]
        if matches!(self.address(), ConnectionAddr::TcpTls { .. }) {
            let other_names = self.other_names.lock().clone();
            return self.certificates.connect(&self.info, other_names, config).await;
        }
        let client = redis::Client::open(self.info.clone())?;
        client.get_multiplexed_async_connection_with_config(&config).await
    }
}

/// An error of ours in the shape of the crate's.
pub(super) fn failure(what: &'static str) -> RedisError {
    (ErrorKind::Io, what).into()
}
