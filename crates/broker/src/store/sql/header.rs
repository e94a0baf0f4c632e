//! The broker's text about a whole prefix, kept as a row of `idlease_sequences`.
//!
//! No new table is needed, and so no new grant. The row's prefix holds a space, which no user's
//! prefix may, so no release takes it for a sequence. Its name is the user's prefix.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{
    Datum,
    database::retry_conflicts,
    failure::Failure,
    tables::Tables,
    transaction::{Access, Statements},
};
use crate::{
    error::{Error, Result},
    token,
};

const RESERVED_PREFIX: &str = "idlease header";

/// These and all but ASCII are percent-encoded, so that any character set can hold the text.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

const SELECT: &str = "SELECT record FROM idlease_sequences WHERE prefix = ? AND name = ?";
const INSERT: &str =
    "INSERT INTO idlease_sequences (revision, record, prefix, name) VALUES (?, ?, ?, ?)";
const UPDATE: &str =
    "UPDATE idlease_sequences SET revision = ?, record = ? WHERE prefix = ? AND name = ?";

/// Every other prefix that has a header or a sequence.
pub(super) async fn other_prefixes(tables: &Tables) -> Result<Vec<String>> {
    let select = "SELECT name FROM idlease_sequences WHERE prefix = ? \
                  UNION SELECT prefix FROM idlease_sequences WHERE prefix <> ? ORDER BY 1";
    let rows = tables.select(select, &[RESERVED_PREFIX.into(), RESERVED_PREFIX.into()]).await?;
    let own = tables.prefix();
    let all = rows.iter().filter_map(|row| row[0].text());
    Ok(all.filter(|&prefix| Some(prefix) != own.text()).map(str::to_owned).collect())
}

pub(super) async fn read(tables: &Tables) -> Result<Option<String>> {
    decode(tables, &tables.select(SELECT, &key(tables)).await?)
}

pub(super) async fn replace(tables: &Tables, old: Option<&str>, new: &str) -> Result<bool> {
    tables.found().await?;
    let outcome = retry_conflicts(|| try_replace(tables, old, new)).await;
    outcome.map_err(|failure| tables.error(failure))
}

async fn try_replace(tables: &Tables, old: Option<&str>, new: &str) -> Result<bool, Failure> {
    let mut transaction = tables.database.begin(Access::Write).await?;
    let select = [SELECT, tables.database.dialect.lock].concat();
    // Compared here, because MySQL's comparison ignores case and trailing spaces.
    let is_expected =
        decode(tables, &transaction.rows(&select, &key(tables)).await?)?.as_deref() == old;
    if is_expected {
        let text = Datum::Text(utf8_percent_encode(new, ESCAPED).to_string());
        let row = [[token::random().into(), text], key(tables)];
        transaction.rows(if old.is_some() { UPDATE } else { INSERT }, row.as_flattened()).await?;
    }
    transaction.commit().await?;
    Ok(is_expected)
}

fn key(tables: &Tables) -> [Datum; 2] {
    [RESERVED_PREFIX.into(), tables.prefix()]
}

fn decode(tables: &Tables, rows: &[Vec<Datum>]) -> Result<Option<String>> {
    let Some(row) = rows.first() else { return Ok(None) };
    let text = row[0].text().and_then(|text| percent_decode_str(text).decode_utf8().ok());
    let damaged = || Error::Unreadable(format!("the header of {}", tables.database.url));
    Ok(Some(text.ok_or_else(damaged)?.into_owned()))
}
