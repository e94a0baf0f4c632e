//! One connection to any of the three databases, behind one way to run a statement.

use sqlx::{AssertSqlSafe, ConnectOptions as _, Connection as _, Row as _};

use crate::{
    error::{Error, Result},
    store::Address,
};

/// An argument of a statement, or a column of a row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum {
    Integer(Option<i64>),
    Text(String),
}

impl Datum {
    /// The integer, unless this is text or `NULL`.
    pub fn integer(&self) -> Option<i64> {
        if let Datum::Integer(integer) = self { *integer } else { None }
    }

    /// The text, unless this is an integer or `NULL`.
    pub fn text(&self) -> Option<&str> {
        if let Datum::Text(text) = self { Some(text) } else { None }
    }
}

impl From<i64> for Datum {
    fn from(integer: i64) -> Datum {
        Datum::Integer(Some(integer))
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Datum {
        Datum::Text(text.to_owned())
    }
}

#[derive(Clone)]
pub(super) enum Options {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteConnectOptions),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgConnectOptions),
    #[cfg(feature = "mysql")]
    MySql(sqlx::mysql::MySqlConnectOptions),
}

pub(super) enum Connection {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
    #[cfg(feature = "mysql")]
    MySql(sqlx::MySqlConnection),
}

/// Runs the same code on whichever driver is inside.
macro_rules! with_driver {
    ($connection:expr, $inner:ident => $body:expr) => {
        match $connection {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite($inner) => $body,
            #[cfg(feature = "postgres")]
            Connection::Postgres($inner) => $body,
            #[cfg(feature = "mysql")]
            Connection::MySql($inner) => $body,
        }
    };
}

impl Options {
    pub fn new(address: Address) -> Result<Options> {
        #[cfg(any(feature = "postgres", feature = "mysql"))]
        let bad = |error: sqlx::Error| Error::Invalid(format!("the SQL URL is not valid: {error}"));
        match address {
            #[cfg(feature = "sqlite")]
            Address::Sqlite(path) => {
                use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
                let options = SqliteConnectOptions::new()
                    .filename(path)
                    // A commit ends by deleting the journal. Only EXTRA waits until that is on
                    // disk; otherwise a power cut could bring the journal back, and undo it.
                    .synchronous(SqliteSynchronous::Extra)
                    .pragma("fullfsync", "ON")
                    .busy_timeout(super::database::TIMEOUT);
                Ok(Options::Sqlite(options.disable_statement_logging()))
            }
            #[cfg(feature = "postgres")]
            Address::Postgres(url) => {
                let options: sqlx::postgres::PgConnectOptions = url.parse().map_err(bad)?;
                // PgBouncer refuses a client that sends this setting.
                Ok(Options::Postgres(options.extra_float_digits(None).disable_statement_logging()))
            }
            #[cfg(feature = "mysql")]
            Address::MySql(url) => {
                let options: sqlx::mysql::MySqlConnectOptions = url.parse().map_err(bad)?;
                Ok(Options::MySql(options.disable_statement_logging()))
            }
            _ => Err(Error::Invalid("this URL does not name a SQL database".to_owned())),
        }
    }

    /// The same options, with which connecting makes a SQLite file that is missing.
    pub fn making_file(&self) -> Options {
        match self {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => Options::Sqlite(options.clone().create_if_missing(true)),
            #[cfg(any(feature = "postgres", feature = "mysql"))]
            _ => self.clone(),
        }
    }

    pub async fn connect(&self) -> sqlx::Result<Connection> {
        match self {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => options.connect().await.map(Connection::Sqlite),
            #[cfg(feature = "postgres")]
            Options::Postgres(options) => options.connect().await.map(Connection::Postgres),
            #[cfg(feature = "mysql")]
            Options::MySql(options) => options.connect().await.map(Connection::MySql),
        }
    }
}

impl Connection {
    /// Runs statements that take no arguments, in one round trip.
    pub async fn execute(&mut self, statements: &str) -> sqlx::Result<()> {
        with_driver!(self, inner => {
            sqlx::Executor::execute(inner, sqlx::raw_sql(AssertSqlSafe(statements))).await.map(drop)
        })
    }

    /// Runs one statement, which stays prepared on the server if `keep` is set.
    pub async fn rows(
        &mut self,
        statement: &str,
        arguments: &[Datum],
        keep: bool,
    ) -> sqlx::Result<Vec<Vec<Datum>>> {
        with_driver!(self, inner => {
            let mut query = sqlx::query(AssertSqlSafe(statement)).persistent(keep);
            for argument in arguments {
                query = match argument {
                    Datum::Integer(integer) => query.bind(*integer),
                    Datum::Text(text) => query.bind(text.as_str()),
                };
            }
            let rows = query.fetch_all(inner).await?;
            rows.iter()
                .map(|row| {
                    let datum = |column| match row.try_get(column) {
                        Ok(integer) => Ok(Datum::Integer(integer)),
                        Err(_) => row.try_get_unchecked(column).map(Datum::Text),
                    };
                    (0..row.len()).map(datum).collect()
                })
                .collect()
        })
    }

    pub async fn close(self) -> sqlx::Result<()> {
        with_driver!(self, inner => inner.close().await)
    }
}
