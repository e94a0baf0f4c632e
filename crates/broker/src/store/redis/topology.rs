//! What a Redis URL says about where the primaries are.

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

use super::certificates::Certificates;
use crate::error::{Error, Result, invalid};

/// How to find the primary that holds a key.
pub struct Topology {
    pub(super) kind: Kind,
    /// Who is asked for the primaries. For a single server, that server.
    pub(super) seeds: Vec<ConnectionInfo>,
    pub(super) certificates: Certificates,
}

pub(super) enum Kind {
    Single,
    /// Whichever server the sentinels name. They have credentials of their own.
    Sentinel {
        /// The name under which they watch the primary.
        service: String,
        /// The primary's credentials and database.
        settings: RedisConnectionInfo,
    },
    /// Whichever node owns the key's slot.
    Cluster,
}

impl Topology {
    pub(crate) fn single(url: &str) -> Result<Topology> {
        let options = url.split_once('?').unwrap_or_default().1;
        let server = node(url)?;
        // The crate passes over other options, so `?ssl=true` would send the password in clear.
        if let ConnectionAddr::Unix(_) = server.addr() {
            if !has_only(options, &["db", "user", "pass"]) {
                invalid!("the URL of a Unix socket takes only db, user and pass");
            }
        } else if !has_only(options, &Certificates::OPTIONS) {
            invalid!(
                "a Redis URL takes only the options cacert, cert and key; remove any other. For \
                 TLS, begin it with rediss"
            );
        }
        Topology::new(Kind::Single, vec![server], options)
    }

    fn new(kind: Kind, seeds: Vec<ConnectionInfo>, options: &str) -> Result<Topology> {
        let certificates = Certificates::from_options(options, seeds[0].addr())?;
        Ok(Topology { kind, seeds, certificates })
    }

    /// Reads `//[user:password@]host[:port],…/service[/db][?sentinel_username=…&sentinel_password=…]`.
    pub(crate) fn sentinel(scheme: &str, rest: &str) -> Result<Topology> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, hosts, path) = split(rest)?;
        let (service, database) = path.split_once('/').unwrap_or((path, ""));
        if service.is_empty() {
            invalid!("a Sentinel URL needs the service's name, as in redis+sentinel://a,b,c/main");
        }
        let mut login = RedisConnectionInfo::default();
        for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
            login = match &*key {
                "sentinel_username" => login.set_username(value),
                "sentinel_password" => login.set_password(value),
                key if Certificates::OPTIONS.contains(&key) => login,
                _ => invalid!(
                    "a Sentinel URL takes only sentinel_username, sentinel_password, cacert, cert \
                     and key"
                ),
            };
        }
        let sentinel = |host: &str| {
            let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
            let port = if has_port { "" } else { ":26379" };
            Ok(node(&format!("{scheme}://{host}{port}"))?.set_redis_settings(login.clone()))
        };
        let primary = node(&format!("{scheme}://{credentials}primary/{database}"))?;
        let (service, settings) = (service.to_owned(), primary.redis_settings().clone());
        let sentinels = hosts.map(sentinel).collect::<Result<_>>()?;
        Topology::new(Kind::Sentinel { service, settings }, sentinels, query)
    }

    /// Reads `//[user:password@]host[:port],…`.
    pub(crate) fn cluster(scheme: &str, rest: &str) -> Result<Topology> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        if !has_only(query, &Certificates::OPTIONS) {
            invalid!("a Cluster URL takes only cacert, cert and key");
        }
        let (credentials, hosts, path) = split(rest)?;
        if !["", "0"].contains(&path) {
            invalid!("a Cluster URL ends with its hosts: a cluster has only database 0");
        }
        let seeds = hosts.map(|host| node(&format!("{scheme}://{credentials}{host}")));
        Topology::new(Kind::Cluster, seeds.collect::<Result<_>>()?, query)
    }
}

fn has_only(query: &str, options: &[&str]) -> bool {
    url::form_urlencoded::parse(query.as_bytes()).all(|(key, _)| options.contains(&&*key))
}

/// Splits a URL with several hosts, which no URL parser takes, into credentials, hosts and path.
fn split(rest: &str) -> Result<(&str, impl Iterator<Item = &str>, &str)> {
    let rest = rest.strip_prefix("//").unwrap_or_default();
    let (credentials, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    if hosts.split(',').any(|host| host.trim().is_empty()) {
        invalid!("the store URL lacks a host");
    }
    Ok((credentials, hosts.split(',').map(str::trim), path))
}

fn node(url: &str) -> Result<ConnectionInfo> {
    let bad = |cause: String| {
        Error::Invalid(format!(
            "the store URL is not a valid Redis URL: {cause} (in a password, percent-encode any of \
             / ? # @)"
        ))
    };
    let url = url::Url::parse(url).map_err(|error| bad(error.to_string()))?;
    url.into_connection_info().map_err(|error| bad(error.to_string()))
}
