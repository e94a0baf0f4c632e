//! Taking numbers by a document's date.

use super::{Broker, Want};
use crate::{
    Counter, Error, Millis, Number, PartitionName, Period, Result, Segment, decide::shortcut::Date,
};

impl Broker {
    /// Leases exactly `count` serials for a document of `day`, with `now` as the store's time.
    /// `counter` must be of that day's period, and `reserve` is as in [`Want`]. Returns the first one's number too.
    pub async fn take_on(
        &self,
        counter: &Counter,
        (day, now): (jiff::civil::Date, Millis),
        (count, reserve): (u64, u64),
    ) -> Result<(Number, Segment)> {
        let date = Date::Named(counter.known().named_date(day, now)?);
        let lease = self.lease_for(counter, Want { reserve, ..Want::exactly(count) }, date).await?;
        let known = counter.known();
        let Some(lease) = lease else {
            known.named_date(day, now)?;
            let cause = "the sequence was altered meanwhile; try again";
            return Err(Error::unavailable(self.store.url(), cause));
        };
        let (layout, partition) =
            (known.rules.layout(counter.id().period), PartitionName::new(counter.spelling()));
        let date = Period::of(day.into(), known.rules.printed());
        Ok((layout.number(partition, date, lease.segment.start()), lease.segment))
    }
}
