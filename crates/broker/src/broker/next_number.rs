//! Foreseeing the next number of a strict sequence. Nothing here writes.

use super::Broker;
use crate::{
    Number, PartitionName, Result,
    cached::check_clock,
    decide::{
        View,
        counter::{self, Verdict},
        grant,
    },
    error::invalid,
    store::{CounterId, Value},
};

impl Broker {
    /// The number that the next call would get of a strict sequence. It takes and writes nothing.
    pub async fn peek_next(&self, name: &str, partition: Option<&str>) -> Result<Number> {
        let found = self.find(name).await?;
        if !found.record.definition.strict {
            invalid!(
                "sequence \"{name}\" is not strict, so each process holds a next number of its own"
            );
        }
        found.rules.check_partition(partition)?;
        let key = partition.map(|partition| found.rules.partition_key(partition).into());
        let id = CounterId { partition: key, period: found.current_period(), ..found.id };
        let front = self.in_service(name, self.peek(&id).await?)?;
        check_clock(&front.rules, front.record.open_from, front.now)?;
        let date = front.rules.date(front.now).max(front.record.open_from);
        front.rules.check_date(date)?;

        let is_mirror = front.record.ledger.is_some_and(|link| link.mirrors.is_some());
        let granted = grant::judge(&front, None).ok().filter(|(value, guard)| {
            is_mirror && grant::is_intact(&front) && guard.has_grant() && *value < guard.ceiling
        });
        let last = match granted {
            Some((value, _)) => value,
            None => {
                let view = self.in_service(name, self.peek_last_word(&id).await?)?;
                self.last_value(self.as_reviewed(view).await?)?
            }
        };
        if last >= front.rules.limit(id.period) {
            return Err(front.rules.exhausted(&id, last));
        }
        let (partition, serial) = (PartitionName::new(partition), front.advance(last, 1));
        Ok(front.rules.layout(id.period).number(partition, date, serial))
    }

    /// The value that a counter which has the last word would be leased on from.
    fn last_value(&self, mut view: View) -> Result<i64> {
        // Reports that are still to come cannot be foreseen.
        view.record.doubt.iter_mut().for_each(|doubt| doubt.reports_due = Some(0));
        match counter::judge(&view, None, None, None) {
            Verdict::Sound(value, _) => Ok(value),
            Verdict::Put(put) => Ok(match put.value {
                Value::Set(value) | Value::AtLeast(value) => value,
                _ => view.least_value(),
            }),
            Verdict::Doubt(cause) => Err(self.needs_floor(&view, cause, None, None)),
            Verdict::Stopped { cause, last_known, .. } => {
                Err(self.needs_floor(&view, cause, last_known, None))
            }
        }
    }
}
