//! Store URLs.

use std::{path::PathBuf, sync::Arc};

use super::{
    Store,
    redis::{RedisStore, Topology},
};
use crate::error::{Result, invalid};

const MAX_URL: usize = 4096;

const SCHEMES: &str = "redis://, rediss://, valkey://, unix://, redis+sentinel://, \
                       redis+cluster://, sqlite:PATH, postgres:// or mysql://";

/// The options that PostgreSQL's driver knows, apart from `password`, `sslkey` and `options[…]`.
const POSTGRES_OPTIONS: &str = "sslmode ssl-mode sslrootcert ssl-root-cert ssl-ca sslcert ssl-cert \
    statement-cache-capacity host hostaddr port dbname user application_name options";

/// The other options that are known to hold no secret.
const OTHER_OPTIONS: &str =
    "db cacert cert key sentinel_username charset collation socket timezone";

/// A store URL that has been understood. It holds passwords, so it is neither `Debug` nor shown.
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum Address {
    Redis(Topology),
    Sqlite(PathBuf),
    Postgres(String),
    MySql(String),
}

impl Address {
    /// Reads a store URL. No error repeats a password.
    pub fn parse(url: &str) -> Result<Address> {
        if url.len() > MAX_URL {
            invalid!("the store URL is {} bytes long; the limit is {MAX_URL}", url.len());
        }
        let url = url.trim();
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        // Such a URL would put a piece of its password where drivers quote it, in errors and logs.
        let after_host =
            rest.trim_start_matches('/').split_once(['/', '?', '#']).unwrap_or_default().1;
        if after_host.contains('@') && scheme != "sqlite" && !scheme.ends_with("unix") {
            invalid!(
                "the store URL has an @ after its host; in a password, percent-encode / ? # @"
            );
        }
        if has_stray_password(rest) {
            invalid!(
                "the store URL has a password out of place; write USER:PASSWORD@HOST, and begin \
                 options with ? and join them with &"
            );
        }
        let needs = |feature: &str, compiled: bool| {
            if !compiled {
                invalid!("{scheme}: URLs need the Cargo feature \"{feature}\" of idlease-client");
            }
            Ok(())
        };
        match scheme.as_str() {
            "sqlite" => {
                needs("sqlite", cfg!(feature = "sqlite"))?;
                let path = rest.strip_prefix("//").unwrap_or(rest);
                if path.is_empty() || path.starts_with(":memory:") || path.starts_with("file:") {
                    invalid!("a SQLite store needs the path of a file, as in sqlite:/srv/ids.db");
                }
                if path.contains("://") {
                    invalid!("a SQLite URL is sqlite: and a path, not another URL");
                }
                if path.contains('?') {
                    invalid!("a SQLite URL takes no options: it is sqlite: and a path");
                }
                Ok(Address::Sqlite(path.into()))
            }
            "postgres" | "postgresql" => {
                needs("postgres", cfg!(feature = "postgres"))?;
                Ok(Address::Postgres(without_unknown_options(url)))
            }
            "mysql" | "mariadb" => {
                needs("mysql", cfg!(feature = "mysql"))?;
                Ok(Address::MySql(url.to_owned()))
            }
            "unix" | "redis+unix" | "valkey+unix" => Topology::single(url).map(Address::Redis),
            _ => {
                let (server, topology) = scheme.split_once('+').unwrap_or((&scheme, ""));
                match server {
                    "redis" | "valkey" => {}
                    "rediss" | "valkeys" => needs("tls", cfg!(feature = "tls"))?,
                    _ => invalid!("a store URL must begin with {SCHEMES}"),
                }
                let topology = match topology {
                    "" => Topology::single(url),
                    "sentinel" => Topology::sentinel(server, rest),
                    "cluster" => Topology::cluster(server, rest),
                    _ => invalid!("a store URL must begin with {SCHEMES}"),
                };
                topology.map(Address::Redis)
            }
        }
    }

    /// The store at `url`. Nothing is connected until it is used.
    pub fn open(url: &str, prefix: &str) -> Result<Arc<dyn Store>> {
        crate::name::check_prefix(prefix)?;
        match Address::parse(url)? {
            Address::Redis(topology) => {
                Ok(Arc::new(RedisStore::new(topology, redact(url), prefix)))
            }
            #[cfg(feature = "sql")]
            _ => Ok(Arc::new(super::sql::SqlStore::new(super::sql::Database::new(url)?, prefix))),
            #[cfg(not(feature = "sql"))]
            _ => unreachable!("parse refuses a scheme that was compiled out"),
        }
    }
}

/// Whether a password is where it would be taken for a user, a host, a database or another
/// option's value, all of which servers and drivers quote.
fn has_stray_password(after_scheme: &str) -> bool {
    let text = after_scheme.to_ascii_lowercase();
    let (login, rest) = text.rsplit_once('@').unwrap_or(("", &text));
    let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
    let holds_one = |text: &str| text.contains("password=") || text.contains("pwd=");
    let values = options.split('&').filter_map(|option| Some(option.split_once('=')?.1));
    (login.contains("%3a") && !login.contains(':')) || values.chain([place]).any(holds_one)
}

fn is_among(options: &str, key: &str) -> bool {
    options.split(' ').any(|option| option == key)
}

/// PostgreSQL's driver ignores an unknown option, but logs its value, which may be a password.
fn without_unknown_options(url: &str) -> String {
    let Some((start, options)) = url.split_once('?') else { return url.to_owned() };
    let is_known = |option: &&str| {
        let key = option.split('=').next().unwrap_or_default();
        let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy();
        is_among(POSTGRES_OPTIONS, &key)
            || is_among("password sslkey ssl-key", &key)
            || key.starts_with("options[")
    };
    format!("{start}?{}", options.split('&').filter(is_known).collect::<Vec<_>>().join("&"))
}

/// `url` with every password hidden, even if it is malformed.
pub fn redact(url: &str) -> String {
    let url = url.trim();
    if url.get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("sqlite:")) {
        return url.to_owned();
    }
    // A password may hold any of the characters that would end it, and its option may be
    // mistyped. So all is hidden that follows an option which is not known to be harmless, and so
    // is all that comes before the last `@`.
    let secret_from = url.match_indices(['?', '&']).find_map(|(at, _)| {
        let (key, _) = url[at + 1..].split_once('=')?;
        let key_length = key.len();
        let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy().to_lowercase();
        let is_harmless = is_among(POSTGRES_OPTIONS, &key) || is_among(OTHER_OPTIONS, &key);
        (!is_harmless && !key.contains('&')).then_some(at + key_length + 2)
    });
    let (shown, tail) = secret_from.map_or((url, ""), |at| (&url[..at], "***"));
    let after_scheme = shown.find("://").map_or(0, |at| at + 3);
    let user = shown[after_scheme..].split_once(':').map_or("", |(user, _)| user);
    let is_database =
        ["postgres://", "postgresql://", "mysql://"].contains(&&shown[..after_scheme]);
    match url.rfind('@').filter(|&at| at >= after_scheme) {
        Some(at) if at >= shown.len() => format!("{}***", &shown[..after_scheme]),
        // In a Redis URL, people write a lone password there. In a database's, it is a user.
        Some(at) if is_database && !shown[after_scheme..at].contains(':') => {
            format!("{shown}{tail}")
        }
        Some(at) if after_scheme + user.len() < at && !user.is_empty() => {
            format!("{}{user}:***{}{tail}", &shown[..after_scheme], &shown[at..])
        }
        Some(at) => format!("{}:***{}{tail}", &shown[..after_scheme], &shown[at..]),
        None => format!("{shown}{tail}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_password_is_shown_or_quoted_in_an_error() {
        for url in [
            "redis://:hunter2@host",
            "redis://hunter2@host:1",
            "redis://app:hun/ter2@host/x",
            "redis://app:hun@ter2#@host",
            "redis://app:hun?pass=ter2@host",
            "redis+sentinel://app:hunter2@a:1,b:2/main?sentinel_password=hunter2",
            "redis+cluster://app:hun,ter2@a:x",
            "unix:///run/redis.sock?user=app&pass=hunter2",
            "postgres://db/app?sslmode=require&password=hun@ter2",
            "postgres://app:1/x?sslmode=hunter2@host/app",
            "app:hunter2@host",
            "postgres://app@db/app?pasword=hunter2",
            "mysql://app@db/app?ssl-mode=required&pwd=hunter2",
        ] {
            let error = Address::parse(url).err().map(|error| error.to_string());
            for text in [redact(url), error.unwrap_or_default()] {
                assert!(!text.contains("hun") && !text.contains("ter2"), "{url} gave {text}");
            }
        }
        for url in [
            "postgres://app@db/app&password=hunter2",
            "mysql://app@db/app;Password=hunter2",
            "postgres://db/app password=hunter2",
            "postgres://db/app?sslmode=require;password=hunter2",
            "postgres://app%3Ahunter2@db/app",
            "sqlite:postgres://app:hunter2@db/app",
        ] {
            let error = Address::parse(url).err().expect(url).to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
        assert_eq!(redact("redis://app:secret@host:1/2"), "redis://app:***@host:1/2");
        assert_eq!(redact("postgres://app@host:1/db"), "postgres://app@host:1/db");
        assert_eq!(redact("redis://host:1/2"), "redis://host:1/2");
    }

    #[test]
    fn a_bad_url_is_refused_with_its_cause() {
        for (url, cause) in [
            ("localhost:6379", "must begin with"),
            ("", "must begin with"),
            ("redis://host:port", "not a valid"),
            ("redis+sentinel://a:1", "service"),
            ("redis+cluster://", "host"),
            ("redis://host?ssl=true", "begin it with rediss"),
            ("redis://host?protocol=resp3", "remove any other"),
            ("unix:///run/redis.sock?database=2", "only db"),
        ] {
            let error = Address::parse(url).err().unwrap().to_string();
            assert!(error.contains(cause), "{url}: {error}");
        }
    }
}
