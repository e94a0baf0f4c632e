//! One connection to any of the three databases, behind one way to run a statement.

use sqlx::{
    AssertSqlSafe, ConnectOptions as _, Connection as _, Row as _, TypeInfo as _, ValueRef as _,
};

use super::dialect::Kind;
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

/// A connection, whoever owns it.
pub enum Lent<'a> {
    #[cfg(feature = "sqlite")]
    Sqlite(&'a mut sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(&'a mut sqlx::PgConnection),
    #[cfg(feature = "mysql")]
    MySql(&'a mut sqlx::MySqlConnection),
}

/// Runs the same code on whichever driver is inside.
macro_rules! with_driver {
    ($connection:expr, $inner:ident => $body:expr) => {
        match $connection {
            #[cfg(feature = "sqlite")]
            Self::Sqlite($inner) => $body,
            #[cfg(feature = "postgres")]
            Self::Postgres($inner) => $body,
            #[cfg(feature = "mysql")]
            Self::MySql($inner) => $body,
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

    pub fn lend(&mut self) -> Lent<'_> {
        with_driver!(self, inner => inner.into())
    }

    pub async fn close(self) -> sqlx::Result<()> {
        with_driver!(self, inner => inner.close().await)
    }
}

/// A query with its arguments. It stays prepared on the server if `keep` is set.
macro_rules! query {
    ($statement:expr, $arguments:expr, $keep:expr) => {
        $arguments.iter().fold(
            sqlx::query(AssertSqlSafe($statement)).persistent($keep),
            |query, argument| match argument {
                Datum::Integer(integer) => query.bind(*integer),
                Datum::Text(text) => query.bind(text.as_str()),
            },
        )
    };
}

impl Lent<'_> {
    pub(super) fn kind(&self) -> Kind {
        match self {
            #[cfg(feature = "sqlite")]
            Lent::Sqlite(_) => Kind::Sqlite,
            #[cfg(feature = "postgres")]
            Lent::Postgres(_) => Kind::Postgres,
            #[cfg(feature = "mysql")]
            Lent::MySql(_) => Kind::MySql,
        }
    }

    /// Runs one statement, and returns its rows.
    pub(super) async fn rows(
        &mut self,
        statement: &str,
        arguments: &[Datum],
        keep: bool,
    ) -> sqlx::Result<Vec<Vec<Datum>>> {
        with_driver!(self, inner => {
            let rows = query!(statement, arguments, keep).fetch_all(&mut **inner).await?;
            rows.iter()
                .map(|row| {
                    let datum = |column| match is_integer(row, column) {
                        true => row.try_get(column).map(Datum::Integer),
                        false => row.try_get_unchecked(column).map(Datum::Text),
                    };
                    (0..row.len()).map(datum).collect()
                })
                .collect()
        })
    }
}

/// Whether a column is an integer or `NULL`. Failing to read it as one would format an error.
fn is_integer<Row: sqlx::Row>(row: &Row, column: usize) -> bool
where
    i64: sqlx::Type<Row::Database>,
    usize: sqlx::ColumnIndex<Row>,
{
    row.try_get_raw(column).is_ok_and(|value| {
        let kind = value.type_info();
        value.is_null() || kind.is_null() || <i64 as sqlx::Type<Row::Database>>::compatible(&kind)
    })
}

/// Lets a driver's connections be lent, and its transactions be passed to `next_in`.
macro_rules! lends {
    ($feature:literal, $variant:ident, $database:ty, $connection:ty) => {
        #[cfg(feature = $feature)]
        impl<'a> From<&'a mut $connection> for Lent<'a> {
            fn from(connection: &'a mut $connection) -> Lent<'a> {
                Lent::$variant(connection)
            }
        }

        #[cfg(feature = $feature)]
        impl super::SqlTransaction for sqlx::Transaction<'_, $database> {
            fn lend(&mut self) -> Lent<'_> {
                Lent::$variant(self)
            }
        }
    };
}

lends!("sqlite", Sqlite, sqlx::Sqlite, sqlx::SqliteConnection);
lends!("postgres", Postgres, sqlx::Postgres, sqlx::PgConnection);
lends!("mysql", MySql, sqlx::MySql, sqlx::MySqlConnection);
