//! Leases and writes, many in one transaction, and so with one wait for the disk.
//!
//! A batch locks its sequences' rows in the order of their names, then its counters' rows, applies
//! its requests one after another in memory, and writes what has changed. It changes no row that
//! it has not locked. A missing row cannot be locked, so it is inserted: if another client has
//! made it meanwhile, the primary key refuses it, and the batch starts again.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Datum,
    database::retry_conflicts,
    failure::Failure,
    image::{Image, Reply, Request},
    tables::{Tables, ascii_json, cell},
    timeline,
    transaction::{Access, Statements, Transaction},
};
use crate::{
    Result,
    store::{
        CounterId, Record,
        batcher::{Unserved, Work},
    },
};

/// The most rows in one statement.
const ROWS: usize = 256;

pub(super) struct Changes(pub Arc<Tables>);

impl Work for Changes {
    type Request = Request;
    type Reply = Reply;

    const SIZE: usize = ROWS;

    fn url(&self) -> &str {
        &self.0.database.url
    }

    /// Requests that create a record go apart from the rest, since they have no row to lock. So do
    /// those that may not wait for one.
    fn group(&self, request: &Request) -> u16 {
        u16::from(request.creates()) + 2 * u16::from(request.may_be_locked())
    }

    fn lock_of<'a>(&self, request: &'a Request) -> Option<&'a str> {
        Some(request.condition().0).filter(|_| !request.creates())
    }

    async fn run(&self, requests: &[Request]) -> Result<Vec<Reply>> {
        let outcome = retry_conflicts(|| async {
            let mut transaction = self.begin(Access::Write).await?;
            let image = self.read(&mut transaction, requests).await?;
            self.finish(transaction, image, requests).await
        });
        outcome.await.map_err(|failure| self.0.error(failure))
    }

    /// One sequence or counter whose row stays locked must not hold up the others in its batch.
    async fn run_together(&self, requests: &[Request]) -> Result<Vec<Reply>, Unserved> {
        let is_like_first = |each: &Request| each.condition().0 == requests[0].condition().0;
        if requests.iter().all(is_like_first) && !requests[0].may_be_locked() {
            return Ok(self.run(requests).await?);
        }
        let outcome = retry_conflicts(|| async {
            let mut transaction = self.begin(Access::WriteInHaste).await?;
            match self.read(&mut transaction, requests).await {
                Ok(image) => self.finish(transaction, image, requests).await.map(Some),
                Err(conflict @ Failure::Conflict(_)) => Err(conflict),
                Err(_) => Ok(None),
            }
        });
        outcome.await.map_err(|failure| self.0.error(failure))?.ok_or(Unserved::Split)
    }
}

impl Changes {
    async fn begin(&self, access: Access) -> Result<Transaction<'_>, Failure> {
        self.0.found().await?;
        self.0.database.begin(access).await
    }

    /// Locks and reads the rows that the requests depend on.
    pub async fn read<'a>(
        &self,
        within: &mut impl Statements,
        requests: &[Request],
    ) -> Result<Image<'a>, Failure> {
        let mut image = Image::default();
        self.read_records(within, requests, &mut image).await?;
        self.read_cells(within, requests, &mut image).await?;
        Ok(image)
    }

    /// Applies the requests, writes what they have changed, and commits.
    async fn finish<'a>(
        &self,
        mut transaction: Transaction<'_>,
        mut image: Image<'a>,
        requests: &'a [Request],
    ) -> Result<Vec<Reply>, Failure> {
        let replies = self.apply(&mut transaction, &mut image, requests).await?;
        if transaction.has_peers() {
            self.touch_records(&mut transaction, &image).await?;
        }
        transaction.commit().await?;
        Ok(replies)
    }

    /// The same without the commit.
    pub async fn apply<'a>(
        &self,
        within: &mut impl Statements,
        image: &mut Image<'a>,
        requests: &'a [Request],
    ) -> Result<Vec<Reply>, Failure> {
        let replies = requests.iter().map(|each| image.apply(each).unwrap_or(Reply::Refused));
        let replies = replies.collect();
        self.put_records(within, image, requests[0].creates()).await?;
        self.put_cells(within, image).await?;
        Ok(replies)
    }

    async fn read_records(
        &self,
        within: &mut impl Statements,
        requests: &[Request],
        image: &mut Image<'_>,
    ) -> Result<(), Failure> {
        let dialect = self.0.database.dialect;
        let (by_key, lock) =
            (dialect.by_key, if requests[0].creates() { "" } else { dialect.lock });
        let mut arguments = Vec::new();
        let named =
            self.0.sequences(requests.iter().map(|each| each.condition().0), &mut arguments);
        let mut select = format!(
            "SELECT name, revision FROM idlease_sequences{by_key} WHERE {named} ORDER BY name{lock}"
        );
        let is_asked = requests.iter().any(|each| each.lineage().is_some());
        if let Some(timeline) = self.0.found().await?.timeline.as_ref().filter(|_| is_asked) {
            // The timeline's row has no revision. The last part gives no row, but naming the table
            // of counters keeps a restore from replacing it before this transaction ends.
            select = format!(
                "SELECT * FROM ({select}) AS locked UNION ALL SELECT {timeline}, NULL \
                 UNION ALL SELECT name, counter FROM idlease_counters WHERE false"
            );
        }
        for row in within.rows(&select, &arguments).await? {
            match (row[0].text(), row[1].integer()) {
                (Some(name), Some(revision)) => {
                    _ = image.revisions.insert(name.into(), crate::store::Revision(revision))
                }
                (text, _) => image.lineage = Some(timeline::parse(text)?.condition()),
            }
        }
        Ok(())
    }

    /// The lock on the record is not enough. A plain read may show the counters as they were when
    /// the transaction began (TiDB), and only a locked row is guarded against other nodes (Galera).
    async fn read_cells(
        &self,
        within: &mut impl Statements,
        requests: &[Request],
        image: &mut Image<'_>,
    ) -> Result<(), Failure> {
        let (by_key, lock) = (self.0.database.dialect.by_key, self.0.database.dialect.lock);
        let or_fail = if requests[0].may_be_locked() && !lock.is_empty() { " NOWAIT" } else { "" };
        let wanted: BTreeSet<_> = requests.iter().flat_map(Request::counters).collect();
        for counters in Vec::from_iter(wanted).chunks(ROWS) {
            let mut arguments = Vec::new();
            let named = self.0.counters(counters.iter().copied(), &mut arguments);
            let select = format!(
                "SELECT name, label, counter, guard FROM idlease_counters{by_key} \
                 WHERE {named}{lock}{or_fail}"
            );
            for row in within.rows(&select, &arguments).await? {
                let [name, label] = [0, 1].map(|column| row[column].text().unwrap_or_default());
                image.stored.insert(CounterId::from_label(name, label)?, cell(name, &row[2..])?);
            }
        }
        Ok(())
    }

    async fn put_records(
        &self,
        within: &mut impl Statements,
        image: &Image<'_>,
        are_new: bool,
    ) -> Result<(), Failure> {
        let row = |(&name, record): (&&str, &&Record)| {
            [record.revision.0.into(), ascii_json(record.encode()), self.0.prefix(), name.into()]
        };
        let rows: Vec<_> = image.records.iter().map(row).collect();
        if are_new && !rows.is_empty() {
            let mut arguments = Vec::new();
            let values = self.0.values(&rows, &mut arguments);
            let insert =
                format!("INSERT INTO idlease_sequences (revision, record, prefix, name) {values}");
            return within.rows(&insert, &arguments).await.map(drop);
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
        within: &mut impl Statements,
        image: &Image<'_>,
    ) -> Result<(), Failure> {
        let (mut locked, mut new, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        for (id, cell) in &image.cells {
            let (key, is_stored) = (self.0.key(id), image.stored.contains_key(id));
            if let Some(guard) = &cell.guard {
                let [prefix, name, label] = key;
                let row =
                    [prefix, name, label, Datum::Integer(cell.value), ascii_json(guard.encode())];
                if is_stored { &mut locked } else { &mut new }.push(row);
            } else if is_stored {
                removed.push(*id);
            }
        }
        // Only within one sequence does the condition pick exactly these rows.
        for counters in removed.chunk_by(|a, b| a.sequence == b.sequence) {
            let mut arguments = Vec::new();
            let named = self.0.counters(counters.iter().copied(), &mut arguments);
            within.rows(&format!("DELETE FROM idlease_counters WHERE {named}"), &arguments).await?;
        }
        // For rows that exist, this form of `INSERT` is a way to update many in one statement.
        for (rows, or_update) in [(locked, self.0.database.dialect.or_update_counter), (new, "")] {
            for rows in rows.chunks(ROWS) {
                let mut arguments = Vec::new();
                let values = self.0.values(rows, &mut arguments);
                let insert = format!(
                    "INSERT INTO idlease_counters (prefix, name, label, counter, guard) {values} {or_update}"
                );
                within.rows(&insert, &arguments).await?;
            }
        }
        Ok(())
    }

    /// Rewrites the record of each sequence whose counters have changed.
    ///
    /// The nodes of a Galera cluster find a conflict only between transactions that write the same
    /// row. Without this, a lease could commit after another node has closed its sequence. A row
    /// that stays the same does not count as written, so a space before the JSON comes and goes.
    async fn touch_records(
        &self,
        within: &mut impl Statements,
        image: &Image<'_>,
    ) -> Result<(), Failure> {
        let changed = image.cells.keys().map(|id| &*id.sequence);
        let names = Vec::from_iter(changed.filter(|name| !image.records.contains_key(name)));
        if names.is_empty() {
            return Ok(());
        }
        let mut arguments = Vec::new();
        let named = self.0.sequences(names.into_iter(), &mut arguments);
        let update = format!(
            "UPDATE idlease_sequences SET record = \
             CASE WHEN record LIKE ' %' THEN LTRIM(record) ELSE CONCAT(' ', record) END WHERE {named}"
        );
        within.rows(&update, &arguments).await.map(drop)
    }
}
