//! Reading counters, many in one statement.

use std::{collections::HashMap, sync::Arc};

use super::{
    Datum,
    tables::{Tables, cell},
    timeline,
};
use crate::{
    Error, Result,
    store::{Cell, CounterId, Record, Snapshot, batcher::Work},
};

pub(super) struct Reads(pub Arc<Tables>);

impl Work for Reads {
    type Request = CounterId;
    type Reply = Snapshot;

    const SIZE: usize = 256;

    fn url(&self) -> &str {
        &self.0.database.url
    }

    async fn run(&self, counters: &[CounterId]) -> Result<Vec<Snapshot>> {
        let (select, arguments) = self.statement(counters).await?;
        self.snapshots(counters, &self.0.select(&select, &arguments).await?).await
    }
}

impl Reads {
    /// The statement that reads these counters and their records, and its arguments.
    pub async fn statement(&self, counters: &[CounterId]) -> Result<(String, Vec<Datum>)> {
        let mut arguments = Vec::new();
        let of_counters = self.0.counters(counters.iter(), &mut arguments);
        let of_records = self.0.sequences(counters.iter().map(|id| &*id.sequence), &mut arguments);
        let timeline = self.0.found().await?.timeline.as_deref();
        // One statement sees one moment. A record's row has no label, and the row of the clock and
        // the timeline has no name.
        let select = format!(
            "SELECT name, label, counter, guard FROM idlease_counters WHERE {of_counters} \
             UNION ALL SELECT name, '', NULL, record FROM idlease_sequences WHERE {of_records} \
             UNION ALL SELECT '', '', {}, {}",
            self.0.database.dialect.now,
            timeline.unwrap_or("''")
        );
        Ok((select, arguments))
    }

    /// Reads the rows that the statement gave.
    pub async fn snapshots(
        &self,
        counters: &[CounterId],
        rows: &[Vec<Datum>],
    ) -> Result<Vec<Snapshot>> {
        let timeline = self.0.found().await?.timeline.as_deref();
        let keyed =
            rows.iter().filter_map(|row| Some(((row[0].text()?, row[1].text()?), &row[2..])));
        let rows: HashMap<_, _> = keyed.collect();
        let now = rows.get(&("", "")).and_then(|clock| clock[0].integer());
        let now = now.ok_or_else(|| Error::Unreadable(format!("the clock of {}", self.url())))?;
        let timeline = timeline.map(|_| timeline::parse(rows[&("", "")][1].text())).transpose()?;

        let snapshot = |counter: &CounterId| {
            let (name, label) = (&*counter.sequence, counter.label());
            let record = rows.get(&(name, "")).and_then(|columns| columns[1].text());
            let stored = rows.get(&(name, &label)).filter(|_| record.is_some());
            Ok(Snapshot {
                now,
                server: None,
                timeline: timeline.clone(),
                record: record.map(|text| Record::decode(name, text)).transpose()?,
                registered: true,
                cell: stored.map_or(Ok(Cell::default()), |columns| cell(name, columns))?,
            })
        };
        counters.iter().map(snapshot).collect()
    }
}
