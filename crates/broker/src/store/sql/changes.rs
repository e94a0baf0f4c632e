//! Leases and writes, many in one transaction, and so with one wait for the disk.
//!
//! A batch locks its sequences' rows in the order of their names, reads what it needs, applies its
//! requests one after another in memory, and writes what has changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    Datum,
    database::{Failure, Transaction},
    tables::{Tables, cell, tuples},
};
use crate::{
    Error, Result,
    store::{Cell, CounterId, LeaseRequest, Leased, Record, Token, Write, batcher::Work},
};

/// The revision of a record that does not exist.
pub(super) const ABSENT: Token = 0;

/// The most rows in one statement.
const ROWS: usize = 128;

pub(super) struct Changes(pub Arc<Tables>);

pub(super) enum Request {
    Lease(LeaseRequest),
    Write(Box<Write>),
}

#[derive(PartialEq)]
pub(super) enum Reply {
    Leased(Leased),
    Written,
    Refused,
}

impl Request {
    /// The sequence, and the revision that its record must have.
    fn condition(&self) -> (&str, Token) {
        match self {
            Request::Lease(lease) => (&lease.counter.sequence, lease.revision),
            Request::Write(write) => (&write.sequence, write.revision),
        }
    }

    fn creates(&self) -> bool {
        self.condition().1 == ABSENT
    }

    fn counters(&self) -> Vec<&CounterId> {
        match self {
            Request::Lease(lease) => vec![&lease.counter],
            Request::Write(write) => write.counters.iter().map(|each| &each.counter).collect(),
        }
    }
}

impl Work for Changes {
    type Request = Request;
    type Reply = Reply;

    const SIZE: usize = ROWS;

    fn url(&self) -> &str {
        &self.0.database.url
    }

    /// Creation is guarded by the primary key; locking a gap would only invite deadlocks.
    fn group(&self, request: &Request) -> u16 {
        request.creates().into()
    }

    async fn run(&self, requests: &[Request]) -> Result<Vec<Reply>> {
        self.0.identity().await?;
        let mut outcome = self.transact(requests).await;
        // Each clash shows that another client has created one of the sequences.
        for _ in requests {
            if !matches!(outcome, Err(Failure::Duplicate)) {
                break;
            }
            outcome = self.transact(requests).await;
        }
        outcome.map_err(|failure| self.0.database.error(failure))
    }
}

impl Changes {
    async fn transact(&self, requests: &[Request]) -> Result<Vec<Reply>, Failure> {
        let database = &self.0.database;
        let is_mixed = requests.iter().any(|each| each.condition().0 != requests[0].condition().0);
        let hurry = if is_mixed { database.dialect.hurry } else { "" };
        let mut transaction =
            database.begin(&[database.dialect.begin_write, hurry].concat()).await?;
        let revisions = match self.lock(&mut transaction, requests).await {
            // One row that stays locked must not hold up the others. This error splits the batch.
            Err(_) if is_mixed => Err(Error::setup(self.url(), "a sequence is locked").into()),
            locked => locked,
        };
        let mut image = Image {
            revisions: revisions?,
            stored: self.cells(&mut transaction, requests).await?,
            ..Image::default()
        };
        let replies = requests.iter().map(|each| image.apply(each).unwrap_or(Reply::Refused));
        let replies = replies.collect();
        self.put_records(&mut transaction, &image, requests[0].creates()).await?;
        self.put_cells(&mut transaction, &image).await?;
        transaction.commit().await?;
        Ok(replies)
    }

    /// Returns the revision of each sequence that exists.
    async fn lock(
        &self,
        within: &mut Transaction<'_>,
        requests: &[Request],
    ) -> Result<HashMap<String, Token>, Failure> {
        let lock = if requests[0].creates() { "" } else { self.0.database.dialect.lock };
        let mut arguments = Vec::new();
        let named =
            self.0.sequences(requests.iter().map(|each| each.condition().0), &mut arguments);
        let select = format!(
            "SELECT name, revision FROM idlease_sequences WHERE {named} ORDER BY name{lock}"
        );
        let rows = within.rows(&select, &arguments).await?;
        Ok(rows.iter().filter_map(|row| Some((row[0].text()?.into(), row[1].integer()?))).collect())
    }

    async fn cells(
        &self,
        within: &mut Transaction<'_>,
        requests: &[Request],
    ) -> Result<HashMap<CounterId, Cell>, Failure> {
        let wanted: BTreeSet<_> = requests.iter().flat_map(Request::counters).collect();
        let mut cells = HashMap::new();
        for counters in Vec::from_iter(wanted).chunks(ROWS) {
            let mut arguments = Vec::new();
            let named = self.0.counters(counters.iter().copied(), &mut arguments);
            let select =
                format!("SELECT name, label, counter, guard FROM idlease_counters WHERE {named}");
            for row in within.rows(&select, &arguments).await? {
                let [name, label] = [0, 1].map(|column| row[column].text().unwrap_or_default());
                cells.insert(CounterId::from_label(name, label)?, cell(name, &row[2..])?);
            }
        }
        Ok(cells)
    }

    async fn put_records(
        &self,
        within: &mut Transaction<'_>,
        image: &Image<'_>,
        are_new: bool,
    ) -> Result<(), Failure> {
        let row = |(&name, record): (&&str, &&Record)| {
            [record.revision.into(), Datum::Text(record.encode()), self.0.prefix(), name.into()]
        };
        let rows: Vec<_> = image.records.iter().map(row).collect();
        if are_new && !rows.is_empty() {
            let values = tuples(&rows);
            let insert =
                format!("INSERT INTO idlease_sequences (revision, record, prefix, name) {values}");
            return within.rows(&insert, rows.as_flattened()).await.map(drop);
        }
        let update =
            "UPDATE idlease_sequences SET revision = ?, record = ? WHERE prefix = ? AND name = ?";
        for row in &rows {
            within.rows(update, row).await?;
        }
        Ok(())
    }

    async fn put_cells(
        &self,
        within: &mut Transaction<'_>,
        image: &Image<'_>,
    ) -> Result<(), Failure> {
        let mut rows = Vec::new();
        for (id, cell) in &image.cells {
            let key = self.0.key(id);
            let Some(guard) = &cell.guard else {
                let delete =
                    "DELETE FROM idlease_counters WHERE prefix = ? AND name = ? AND label = ?";
                // In MySQL, deleting a row that is gone would lock the gap around it.
                if image.stored.contains_key(id) {
                    within.rows(delete, &key).await?;
                }
                continue;
            };
            let [prefix, name, label] = key;
            rows.push([
                prefix,
                name,
                label,
                Datum::Integer(cell.value),
                Datum::Text(guard.encode()),
            ]);
        }
        for rows in rows.chunks(ROWS) {
            let (values, or_update) = (tuples(rows), self.0.database.dialect.or_update_counter);
            let upsert = format!(
                "INSERT INTO idlease_counters (prefix, name, label, counter, guard) {values} {or_update}"
            );
            within.rows(&upsert, rows.as_flattened()).await?;
        }
        Ok(())
    }
}

/// The rows of a batch, as its requests so far have left them.
#[derive(Default)]
struct Image<'a> {
    revisions: HashMap<String, Token>,
    stored: HashMap<CounterId, Cell>,
    /// What must be written.
    records: BTreeMap<&'a str, &'a Record>,
    cells: BTreeMap<&'a CounterId, Cell>,
}

impl<'a> Image<'a> {
    /// Applies all of a request, or none if any of its conditions fails.
    fn apply(&mut self, request: &'a Request) -> Option<Reply> {
        let (name, revision) = request.condition();
        if self.revisions.get(name).copied().unwrap_or(ABSENT) != revision {
            return None;
        }
        match request {
            Request::Lease(lease) => {
                let old = self.cell(&lease.counter);
                let leased = lease.grant(&old)?;
                self.cells.insert(&lease.counter, Cell { value: Some(leased.through), ..old });
                Some(Reply::Leased(leased))
            }
            Request::Write(write) => {
                let cells = write.counters.iter().map(|each| {
                    Some((&each.counter, each.change.apply(&self.cell(&each.counter))?))
                });
                let cells: Vec<_> = cells.collect::<Option<_>>()?;
                self.cells.extend(cells);
                if let Some(record) = &write.record {
                    self.revisions.insert(name.to_owned(), record.revision);
                    self.records.insert(name, record);
                }
                Some(Reply::Written)
            }
        }
    }

    fn cell(&self, id: &CounterId) -> Cell {
        self.cells.get(id).or(self.stored.get(id)).cloned().unwrap_or_default()
    }
}
