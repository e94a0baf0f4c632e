//! Starts and breaks real servers on loopback, for the tests and the load test.
//!
//! Each server has a temporary directory and a reserved port, and is stopped when it is dropped.
//! Calls block until their effect can be seen. Whatever goes wrong is a panic that quotes the
//! server's log or names the program to install; `scripts/install-test-servers` installs them all.
//!
//! `IDLEASE_TEST_REDIS_SERVER` names the Redis or Valkey server to run (default: `redis-server`).
//! `IDLEASE_TEST_MYSQL_SERVER` names a `mysqld` of MySQL to run in place of a lone MariaDB.
//!
//! ```
//! let mut redis = idlease_rig::Redis::start();
//! redis.run(&["SET", "counter", "1000"]);
//! redis.restart();
//! assert_eq!(redis.query::<Option<i64>>(&["GET", "counter"]), None);
//! ```

mod backup;
mod certificate;
mod cluster;
mod galera;
pub mod http;
mod mariadb;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod program;
mod prometheus;
mod proxy;
mod redis;
mod relay;
mod replication;
mod rewrite;
mod sentinels;
mod server;
mod sql;
mod standby;
pub mod tools;
mod twemproxy;
mod wait;

pub use crate::backup::Backup;
pub use crate::certificate::Certificates;
pub use crate::cluster::{Cluster, SlotMove};
pub use crate::galera::Galera;
pub use crate::mariadb::MariaDb;
pub use crate::pgbouncer::PgBouncer;
pub use crate::postgres::{Dump, Postgres};
pub use crate::prometheus::Prometheus;
pub use crate::proxy::{Bytes, Connections, Proxy};
pub use crate::redis::Redis;
pub use crate::sentinels::Sentinels;
pub use crate::server::Server;
pub use crate::sql::SqlServer;
pub use crate::standby::{Commits, Standby};
pub use crate::twemproxy::Twemproxy;
pub use crate::wait::wait_until;
