//! Floors that a person gives, and the error that asks for one.

use std::time::Duration;

use super::{Broker, DEFAULT_PREFIX, catalog::Warrant, prepare::Goal};
use crate::{
    CachedRecord, Cause, Counter, Definition, Floor, Period, Rules,
    decide::{View, record::REPORT_WINDOW},
    error::{Error, Result, invalid},
    floor::Vouched,
    name::{self, shell_word},
    record::StoredFloor,
    store::CounterId,
};

/// The most periods that one floor is applied to; a minute of doubt has 61 periods of a second.
const MOST_PERIODS: usize = 128;

impl Broker {
    /// Resumes a sequence above `floor`, and above all that running clients report within a few
    /// seconds. If neither the store nor any of them has its record, `definition` is used.
    /// Returns whether it was.
    pub async fn recover(
        &self,
        definition: &Definition,
        partition: Option<&str>,
        floor: &Floor,
    ) -> Result<bool> {
        let name = &definition.name;
        name::check_name(name)?;
        let id = CounterId::of(name);
        if let Some(view) = self.live(&id, None).await? {
            target(&view.rules, view.current_period(), partition, floor)?;
        }
        self.authority().announce().await?;
        let is_lost = self.view(&id, None).await?.is_none();
        tokio::time::sleep(Duration::from_millis(REPORT_WINDOW as u64)).await;

        let mut created = false;
        if is_lost && self.view(&id, None).await?.is_none() {
            let rules = Rules::new(definition)?;
            target(&rules, rules.period(self.pulse().await?.now), partition, floor)?;
            created = self.create(definition, Warrant::Lost).await?.is_none();
        }
        self.raise(name, partition, floor).await?;
        Ok(created)
    }

    /// Moves a sequence above `floor`, if it is not already. Without a partition, a partitioned
    /// sequence takes the floor for all of them.
    pub async fn raise(&self, name: &str, partition: Option<&str>, floor: &Floor) -> Result<()> {
        let view = self.find(name).await?;
        let floor = target(&view.rules, view.current_period(), partition, floor)?;
        if view.record.definition.partitioned && floor.partition.is_none() {
            return self.raise_all(&view, &floor).await;
        }
        let source = self.original(&view.id).await?.unwrap_or_else(|| view.clone());
        let doubted = source.record.doubt.as_ref().map(|doubt| doubt.through).unwrap_or_default();
        let next = |period: &Period| {
            Some(view.rules.period(view.rules.calendar().end(*period))).filter(|next| next > period)
        };
        let periods = std::iter::successors(Some(view.current_period()), next)
            .take_while(|&period| period <= doubted.max(view.current_period()))
            .take(MOST_PERIODS);
        for period in periods {
            let id = CounterId {
                partition: floor.partition.as_deref().map(Into::into),
                period,
                ..view.id.clone()
            };
            self.raise_counter(&view, id, &floor).await?;
        }
        self.publish(&source).await
    }

    /// Partitions that are not in use heed the record's floor when they next are.
    async fn raise_all(&self, view: &View, floor: &Vouched) -> Result<()> {
        let name = &view.id.sequence;
        self.amend(name, |view| {
            let mut record = view.record.clone();
            if let Some(above) = floor.serial {
                record.raise_floor(
                    StoredFloor { above, through: floor.period },
                    view.current_period(),
                );
            }
            if let Some(doubt) = &mut record.doubt {
                doubt.vouched = true;
            }
            Ok(record)
        })
        .await?;
        for (id, cell) in self.authority().store.scan(name, true).await?.cells {
            if cell.value.is_none() {
                self.raise_counter(view, id, floor).await?;
            }
        }
        Ok(())
    }

    async fn raise_counter(&self, view: &View, id: CounterId, floor: &Vouched) -> Result<()> {
        let counter = Counter::new(&CachedRecord::of(view), id.partition, id.period);
        let floor = Some(floor.serial_in(id.period));
        self.prepare(&counter, Goal { floor, patient: true, thorough: true, ..Goal::default() })
            .await
            .map(drop)
    }

    /// The error for a counter that has stopped. `hook_failure` says what was wrong with a hook's answer.
    pub(super) fn needs_floor(
        &self,
        view: &View,
        cause: Cause,
        last_known: Option<i64>,
        hook_failure: Option<String>,
    ) -> Error {
        let definition = view.rules.definition();
        let mut program = format!("idlease --store {}", shell_word(self.store().url()));
        if let Some(ledger) = self.ledger() {
            program += &format!(" --ledger {}", shell_word(ledger.url()));
        }
        if self.prefix != DEFAULT_PREFIX {
            program += &format!(" --prefix {}", self.prefix);
        }
        let (name, highest) =
            (&definition.name, if definition.format.is_some() { "NUMBER" } else { "ID" });
        let mut recover = format!("{program} recover {name} --above {highest}");
        if let Some(partition) = &view.id.partition {
            recover += &format!(" --partition={}", shell_word(partition));
        }

        let mut remedy = match last_known {
            Some(value) => format!("The last value known is {value}. Find"),
            None if cause == Cause::Unproven && view.record.revision == 0 => {
                recover += &definition.options();
                format!(
                    "If it is new, run `{program} create {name}{}`. If not, find",
                    definition.options()
                )
            }
            None => "No value is known. Find".to_owned(),
        };
        remedy += &format!(" the highest {highest} in use, and run `{recover}`. ");
        remedy += &match (hook_failure, view.server.is_some()) {
            (Some(failure), _) => format!("The floor hook's answer was of no use: {failure}"),
            (None, true) => "To recover automatically next time, add a floor hook or a ledger \
                (--ledger URL). Recover first: a ledger that is added now knows none of these IDs"
                .into(),
            (None, false) => "To recover automatically, add a floor hook".into(),
        };
        Error::NeedsFloor { counter: view.id.to_string(), cause, last_known, remedy }
    }
}

/// Reads a floor, and settles which partition it is for.
fn target(
    rules: &Rules,
    current: Period,
    partition: Option<&str>,
    floor: &Floor,
) -> Result<Vouched> {
    let floor = floor.resolve(rules, current)?;
    let Some(partition) = partition else { return Ok(floor) };
    rules.check_partition(Some(partition))?;
    match floor.partition.as_deref() {
        Some(printed) if printed != partition => {
            invalid!("the floor belongs to the partition {printed:?}, not to {partition:?}")
        }
        _ => Ok(Vouched { partition: Some(partition.to_owned()), ..floor }),
    }
}
