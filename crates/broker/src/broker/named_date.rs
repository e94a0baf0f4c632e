//! Taking numbers by a document's date.

use std::sync::Arc;

use super::{Broker, Want};
use crate::{
    CachedRecord, Counter, Error, Millis, Number, PartitionName, Result, Segment,
    decide::shortcut::Date,
};

impl Broker {
    /// Leases exactly `count` serials of the period of `day`, with `now` as the store's time.
    /// Returns them with the first one's number, and the counter with its news.
    pub async fn take_on(
        &self,
        cached: &Arc<CachedRecord>,
        partition: Option<Arc<str>>,
        (day, now): (jiff::civil::Date, Millis),
        count: u64,
    ) -> Result<(Number, Segment, Counter)> {
        cached.rules.check_partition(partition.as_deref())?;
        let date = cached.named_date(day, now)?;
        let period = cached.rules.cycle().of(date);
        let name = PartitionName::new(partition.as_deref());
        let counter = Counter::new(cached, partition, period);
        let lease = self.lease_for(&counter, Want::exactly(count), Date::Named(date)).await?;
        let known = counter.known();
        let Some(lease) = lease else {
            known.named_date(day, now)?;
            let cause = "the sequence was altered meanwhile; try again";
            return Err(Error::unavailable(self.store.url(), cause));
        };
        let date = crate::Period::of(day.into(), known.rules.printed());
        let first = known.rules.layout(period).number(name, date, lease.segment.start());
        Ok((first, lease.segment, counter))
    }
}
