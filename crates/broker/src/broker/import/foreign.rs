//! Reading the counters of other systems. Some store their last ID and some their next, so
//! starting above the stored value is safe for all.

use super::{Import, Series, System, pattern};
use crate::{
    Broker, Definition,
    error::{Error, Result, invalid},
    store::{Address, CounterId, redact, redis::Router},
};

/// Numbers are read as text, which all three databases give alike whatever the column's type.
const LEAF: &str = "SELECT biz_tag, CAST(max_id AS CHAR(32)), '1', '0' FROM leaf_alloc ORDER BY 1";
const TINYID: &str = "SELECT biz_type, CAST(max_id AS CHAR(32)), CAST(delta AS CHAR(32)), \
                      CAST(remainder AS CHAR(32)) FROM tiny_id_info ORDER BY 1";

pub(super) async fn table(import: &Import, target: &Broker) -> Result<Vec<Series>> {
    let statement = if matches!(import.system, System::Leaf) { LEAF } else { TINYID };
    let rows = select(import.existing_url()?, statement).await?;
    let rows = import.pick(rows.into_iter().map(|row| (row[0].clone(), row)).collect())?;
    let series = |(name, row): (String, Vec<String>)| {
        let column = |index: usize| integer(&row[0], &row[index]);
        Ok(Series::plain(Definition::new(name).stride(column(2)?, column(3)?), column(1)?))
    };
    let mut found = rows.into_iter().map(series).collect::<Result<Vec<_>>>()?;
    if matches!(import.system, System::TinyId) && target.is_set_up().await? {
        for series in &mut found {
            join_other_database(&mut series.record.definition, target).await?;
        }
    }
    Ok(found)
}

/// TinyID spreads one series over several databases, each with its own remainder. The sequence
/// keeps the remainder of the first that was imported, and is raised above the others.
async fn join_other_database(definition: &mut Definition, target: &Broker) -> Result<()> {
    let here = target.peek(&CounterId::of(&definition.name)).await?.map(|view| view.record);
    if let Some(here) =
        here.filter(|r| r.is_in_service() && r.definition.stride == definition.stride)
    {
        definition.offset = here.definition.offset;
    }
    Ok(())
}

#[cfg(feature = "sql")]
async fn select(url: &str, statement: &str) -> Result<Vec<Vec<String>>> {
    let rows = crate::store::sql::Database::new(url)?.select(statement, &[]).await?;
    let text = |datum: &crate::store::sql::Datum| datum.text().unwrap_or_default().to_owned();
    Ok(rows.iter().map(|row| row.iter().map(text).collect()).collect())
}

#[cfg(not(feature = "sql"))]
async fn select(_: &str, _: &str) -> Result<Vec<Vec<String>>> {
    invalid!("reading a table needs the Cargo feature of its database")
}

pub(super) async fn keys(import: &Import, target: &Broker) -> Result<Vec<Series>> {
    let Address::Redis(topology) = Address::parse(&import.url)? else {
        invalid!("keys are read from Redis, which {} is not", redact(&import.url));
    };
    let router = Router::new(topology, redact(&import.url));
    let mut found = Vec::new();
    for (there, here) in import.asked() {
        let key = match import.system {
            System::CosId => format!("cosid:{{{there}}}.adder"),
            _ if pattern::is_pattern(there) => {
                found.push(pattern::read(import, &router, (there, here), target).await?);
                continue;
            }
            _ => there.to_owned(),
        };
        let value = counter_at(&router, &key).await?.ok_or_else(|| import.absent(&key))?;
        found.push(Series::plain(Definition::new(here), value));
    }
    Ok(found)
}

/// The integer under a key, if that exists.
pub(super) async fn counter_at(router: &Router, key: &str) -> Result<Option<i64>> {
    match router.query::<Option<String>>(key, redis::cmd("GET").arg(key)).await {
        Err(Error::Unreadable(_)) => {
            let kind: String = router.query(key, redis::cmd("TYPE").arg(key)).await?;
            invalid!("the key {key:?} holds a {kind}, not a counter")
        }
        value => value?.map(|text| integer(key, &text)).transpose(),
    }
}

/// The text is not quoted: a mistyped key may hold a secret.
fn integer(name: &str, text: &str) -> Result<i64> {
    let refuse =
        |_| Error::Invalid(format!("{name:?} holds something other than a 64-bit integer"));
    text.trim().parse().map_err(refuse)
}
