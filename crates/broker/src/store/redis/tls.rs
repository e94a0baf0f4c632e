//! Connecting to Redis over TLS.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    path::Path,
};

use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, ErrorKind,
    RedisConnectionInfo, RedisError, RedisFuture, RedisResult, TlsCertificates,
    aio::{ConnectionLike, MultiplexedConnection},
    io::AsyncDNSResolver,
};

use super::{certificates::Certificates, node::TIMEOUT};

impl Certificates {
    /// Sentinel and Cluster often give only a server's IP address. Its certificate may then
    /// be for one of `other_names`: the hosts in the URL, and the one that it announces.
    pub async fn connect(
        &self,
        info: &ConnectionInfo,
        other_names: Vec<String>,
        config: AsyncConnectionConfig,
    ) -> RedisResult<MultiplexedConnection> {
        // Fails, harmlessly, if the application has chosen a provider of its own.
        #[allow(deprecated, reason = "ring builds anywhere, with only a C compiler")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let is_for_other_name = |outcome: &RedisResult<_>| {
            outcome.as_ref().is_err_and(|e| e.to_string().contains("not valid for name"))
        };
        let first = open(self.client(info.clone())?, &config).await;
        let mut address = info.addr().clone();
        if is_for_other_name(&first)
            && let ConnectionAddr::TcpTls { host, .. } = info.addr()
            && let Ok(ip) = host.parse()
        {
            let config = config.set_dns_resolver(Always(ip));
            for name in other_names {
                if let ConnectionAddr::TcpTls { host, .. } = &mut address {
                    *host = name;
                }
                let client = self.client(info.clone().set_addr(address.clone()))?;
                let outcome = open(client, &config).await;
                if !is_for_other_name(&outcome) {
                    return outcome;
                }
            }
        }
        first
    }

    fn client(&self, info: ConnectionInfo) -> RedisResult<Client> {
        let unusable = |cause: String| {
            RedisError::from((ErrorKind::InvalidClientConfig, "unusable certificate", cause))
        };
        let read = |path: &Path| {
            fs::read(path).map_err(|error| unusable(format!("{}: {error}", path.display())))
        };
        let mut files = TlsCertificates { root_cert: None, client_tls: None };
        files.root_cert = self.authority.as_deref().map(read).transpose()?;
        if let Some((certificate, key)) = &self.own {
            let (client_cert, client_key) = (read(certificate)?, read(key)?);
            files.client_tls = Some(ClientTlsConfig { client_cert, client_key });
        }
        Client::build_with_tls(info, files).map_err(|error| unusable(error.to_string()))
    }
}

/// In TLS 1.3 the server refuses a client only after the handshake, so one command is tried.
async fn open(
    client: Client,
    config: &AsyncConnectionConfig,
) -> RedisResult<MultiplexedConnection> {
    let opened = async {
        let mut connection = client.get_multiplexed_async_connection_with_config(config).await?;
        connection.req_packed_command(&redis::cmd("PING")).await.map(|_| connection)
    };
    match opened.await {
        Err(error) if error.is_connection_dropped() => {
            let alert = tokio::task::spawn_blocking(move || read_alert(&client)).await;
            Err(alert.ok().flatten().unwrap_or(error))
        }
        opened => opened,
    }
}

/// Why the server hangs up. Only a client that sends nothing is sure to be told.
fn read_alert(client: &Client) -> Option<RedisError> {
    let no_login = RedisConnectionInfo::default().set_skip_set_lib_name();
    let silent = Client::open(client.get_connection_info().clone().set_redis_settings(no_login));
    let listen = || {
        let mut connection = silent?.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.recv_response()
    };
    listen().err().filter(|error| error.to_string().contains("fatal alert"))
}

/// Leads every name to one address.
struct Always(IpAddr);

impl AsyncDNSResolver for Always {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _host: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        let address = SocketAddr::new(self.0, port);
        Box::pin(async move { Ok(Box::new([address].into_iter()) as _) })
    }
}
