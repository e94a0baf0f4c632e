//! Numbers as integers, for callers who count on consecutive ones.

use std::ops::RangeInclusive;

use idlease_broker::{Error, Result};

use super::numbers::{NumberBatch, Numbers};

/// How often a range is looked for. One try can fail only where one lease ends and the next begins.
const TRIES: usize = 16;

impl Numbers {
    /// Checks, without taking one, that [`Number::as_i64`](crate::Number::as_i64) suits its numbers.
    ///
    /// # Errors
    /// `Conflict` if it does not.
    pub async fn check_integers(&self) -> Result<()> {
        self.check_range(false).await
    }

    /// `count` consecutive integers, all of which are the caller's. Buffered IDs that are too few
    /// for that, and that the next lease does not continue, are skipped.
    ///
    /// # Errors
    /// `Conflict` if its numbers are no integers, or a stride or the format keeps them apart.
    /// Otherwise as for [`Numbers::next`].
    pub async fn take_consecutive(&self, count: u64) -> Result<RangeInclusive<i64>> {
        if count == 0 {
            return Err(Error::Invalid("a range needs a count of 1 or more".to_owned()));
        }
        self.check_range(count > 1).await?;
        let size = |range: &RangeInclusive<i64>| range.end().abs_diff(*range.start()) + 1;
        let skip = |count| self.0.buffers().sequence.totals.lock().skipped += count;
        for _ in 0..TRIES {
            let tail = last_run(&self.take(count).await?)?;
            let lacking = count - size(&tail);
            if lacking == 0 {
                return Ok(tail);
            }
            let more = last_run(&self.take(lacking).await?)?;
            if size(&more) == lacking && *more.start() - 1 == *tail.end() {
                skip(lacking);
                return Ok(*tail.start()..=*more.end());
            }
            skip(count + lacking);
        }
        let store = self.0.parts().whole.client.store_url().to_owned();
        Err(Error::Unavailable {
            store,
            cause: "other callers keep breaking the range up".to_owned(),
        })
    }

    async fn check_range(&self, consecutive: bool) -> Result<()> {
        let (parts, known) = (self.0.parts(), self.0.buffers().sequence.known());
        let (rules, partition) = (known.rules(), parts.spelling.as_deref());
        rules.check_partition(partition)?;
        let is_dated = rules.printed() != crate::Unit::Never;
        let now = if is_dated { parts.whole.client.store_time().await? } else { 0 };
        rules.check_integers(partition, now, consecutive)
    }
}

/// The consecutive integers that a batch ends with. It must not be empty.
fn last_run(batch: &NumberBatch) -> Result<RangeInclusive<i64>> {
    let serials = batch.segments().last().ok_or(Error::Dry)?;
    let [first, last] =
        [serials.start(), serials.end()].map(|s| batch.model.with_serial(s).as_i64());
    let (first, last) = (first?, last?);
    // After text, a serial that gains a digit makes the integer jump.
    Ok(if last.abs_diff(first) + 1 == serials.size() { first..=last } else { last..=last })
}
