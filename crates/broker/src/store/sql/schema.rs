//! Finding the three tables, and making them.

use super::{
    Database,
    database::retry_conflicts,
    failure::Failure,
    transaction::{Access, Statements},
};
use crate::{error::Error, record::FORMAT_VERSION, store::LedgerId, token};

/// The format of the tables that are made. A record carries a version of its own.
const TABLES_VERSION: i64 = 1;

/// The token in `idlease_store`, or `None` if the file, that table or its row is missing.
pub(super) async fn identity(database: &Database) -> Result<Option<LedgerId>, Failure> {
    let select = "SELECT version, token FROM idlease_store";
    let rows = match database.alone(Access::Read, select, &[]).await {
        Err(Failure::Missing(_)) => return Ok(None),
        rows => rows?,
    };
    let Some(row) = rows.first() else { return Ok(None) };
    if row[0].integer() > Some(FORMAT_VERSION.into()) {
        let newer = format!("the tables in {} have a newer format; upgrade idlease", database.url);
        return Err(Error::Unreadable(newer).into());
    }
    Ok(row[1].integer().map(LedgerId))
}

pub(super) async fn exists(database: &Database) -> Result<bool, Failure> {
    Ok(identity(database).await?.is_some() && missing_table(database).await?.is_none())
}

/// Makes what is missing. The row of `idlease_store` comes last, and marks the store as made.
pub(super) async fn make(database: &Database) -> Result<(), Failure> {
    retry_conflicts(|| database.make_file()).await?;
    let is_made = identity(database).await?.is_some();
    match (is_made, missing_table(database).await?) {
        (true, None) => return Ok(()),
        // An empty table in its place would start every sequence again.
        (true, Some(table)) => {
            let cause = format!("the store has lost its table {table}; restore all three tables");
            return Err(Error::setup(&database.url, cause).into());
        }
        (false, Some(_)) => retry_conflicts(|| make_tables(database)).await?,
        (false, None) => {}
    }
    retry_conflicts(|| insert_identity(database)).await
}

async fn missing_table(database: &Database) -> Result<Option<&'static str>, Failure> {
    for table in ["idlease_sequences", "idlease_counters", "idlease_store"] {
        match database.alone(Access::Read, &format!("SELECT 1 FROM {table} WHERE 1 = 0"), &[]).await
        {
            Err(Failure::Missing(_)) => return Ok(Some(table)),
            outcome => outcome?,
        };
    }
    Ok(None)
}

async fn make_tables(database: &Database) -> Result<(), Failure> {
    let mut transaction = database.begin(Access::Write).await?;
    for table in database.dialect.tables() {
        transaction.execute(&table).await?;
    }
    transaction.commit().await
}

/// If another client inserts the row at the same time, one of the two meets a conflict.
async fn insert_identity(database: &Database) -> Result<(), Failure> {
    let mut transaction = database.begin(Access::Write).await?;
    if transaction.rows("SELECT id FROM idlease_store", &[]).await?.is_empty() {
        let insert = "INSERT INTO idlease_store (id, version, token, changes) VALUES (1, ?, ?, 0)";
        transaction.rows(insert, &[TABLES_VERSION.into(), token::random().into()]).await?;
    }
    transaction.commit().await
}
