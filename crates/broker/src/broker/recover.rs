//! Floors that a person gives.
//!
//! They are stored first, so that nothing is leased beneath them from then on. Then running
//! clients get time to drop what lies beneath, and to report. Only then does leasing resume.

use std::io::BufRead;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    Broker, COUNTERS_AT_ONCE, create::CreateMode, errors::check_not_moved, settle::pause_for,
};
use crate::{
    Advice, CachedRecord, Cause, Counter, CounterFloor, Definition, Period, Recovered, Recovery,
    Rules,
    cached::is_ahead,
    decide::{
        View,
        floors::{self, Floors},
        record::{self, REPORT_WINDOW},
        step::{Depth, Goal},
        succession,
    },
    error::{Error, Result, invalid},
    in_use::{Found, InUse},
    name,
    record::{Doubt, Record, State},
    recovery::Evidence,
    store::CounterId,
};

/// The most periods that one floor is applied to; a minute of doubt has 61 periods of a second,
/// and backdating can keep a period for each day.
const MOST_PERIODS: usize = 128 + crate::rules::backdate::MOST_DAYS as usize;

impl Broker {
    /// Resumes a sequence above its floors, and above all that running clients report within a
    /// few seconds. Once it returns, no client that can reach the store hands out an ID at or
    /// below a floor.
    pub async fn recover(&self, recovery: Recovery) -> Result<Recovered> {
        let Recovery { definition, evidence, partition, is_for_all, is_dry_run } = recovery;
        let (name, partition) = (&definition.name, partition.as_deref());
        let is_list = matches!(evidence, Evidence::All(..));
        if (is_list && (is_for_all || partition.is_some())) || (is_for_all && partition.is_some()) {
            invalid!("a floor is for one partition, or for all, or comes from a list; choose one");
        }
        let mut definition = definition.clone();
        let (stored, is_remade) = self.find_to_recover(&mut definition, is_dry_run).await?;
        let has_key = definition.key.0.is_some();
        let front = self.peek(&stored.id).await?;
        let open_from = front.map_or(stored.record.open_from, |front| front.record.open_from);
        let reopened = |view: &View| floors::reopened(view, open_from.max(view.record.open_from));
        let is_reopened = reopened(&stored).is_some();
        if is_reopened && floors::has_lost_later_periods(&stored) && !is_list {
            let advice = self.advise(Advice::GiveAllNumbers(name));
            invalid!(
                "sequence \"{name}\" has printed dates that are yet to come, and their counters are gone; {advice}"
            );
        }
        let view = reopened(&stored).unwrap_or(stored);
        self.check_own_clock(&view)?;
        if is_list && view.record.manifest.is_some() {
            let advice = self.advise(Advice::GivePosition(name));
            invalid!("the floor of \"{name}\" cannot come from a list. {advice}");
        }

        let open = (view.first_open(), view.current_period());
        let floors = match evidence {
            Evidence::Highest(floor) if open.0 < open.1 && !floor.is_nothing() => {
                let advice = self.advise(Advice::GiveAllNumbers(name));
                invalid!(
                    "the highest number says nothing of the earlier periods that \"{name}\" keeps open; {advice}"
                )
            }
            Evidence::Highest(_) if view.rules.furthest_period(view.now) > open.1 => {
                let advice = self.advise(Advice::GiveAllNumbers(name));
                invalid!(
                    "a change of the time zone is pending, and a later period has begun in the new one, of which a single floor says nothing; {advice}"
                )
            }
            Evidence::Highest(floor) => Floors::above(&view, &floor, partition, is_for_all)?,
            Evidence::All(..) if is_remade && view.record.definition.scrambled && !has_key => {
                let reason = "has lost its key with its record, so its numbers cannot be read back; \
                              create it with other text in its format";
                return Err(Error::conflict(name, reason));
            }
            Evidence::All(lines, is_short) => {
                Floors::in_use(&view, read_in_use(&view, lines, is_short).await?)
            }
        };
        let is_sound = !is_remade && record::open_doubt(&view).is_none();
        let is_partitioned = view.record.definition.partitioned;
        if is_sound && is_partitioned && floors.only.is_none() && !is_list && !is_for_all {
            let advice = self.advise(Advice::NamePartitions(name));
            invalid!("every partition of \"{name}\" would skip to this floor, for good; {advice}");
        }
        let listed = self.listed(&view, &floors).await?;
        let unknown = listed.iter().filter(|floor| is_list && floor.counter.is_none());
        let mut unknown = unknown.filter_map(|floor| floor.partition.as_ref());
        if let Some(garbled) = unknown.find(|name| name.contains(['?', '\u{fffd}'])) {
            invalid!(
                "the partition {garbled:?} seems garbled; have the database's client print UTF-8 \
                 (for MySQL, utf8mb4). If that is its name, first give it a floor of its own"
            );
        }
        let lies_above = listed.iter().any(|f| f.above > f.counter.unwrap_or(view.rules.origin()));
        let was_behind = is_sound && lies_above;
        // `SELECT max(number)` after a restore gives one partition's number, and misses the rest.
        let stopped_store = was_behind && floors.only.is_some() && partition.is_none();
        let only_partition = floors.only.clone();
        let recovered =
            Recovered { is_remade, floors: listed, only_partition, was_behind, stopped_store };
        if is_dry_run {
            return Ok(recovered);
        }

        if is_remade {
            let key = view.record.definition.key;
            self.create(&Definition { above: None, key, ..definition }, CreateMode::Lost).await?;
        }
        if stopped_store {
            self.stop_all(Cause::NewLineage, None).await?;
        }
        let stored = self.amend(name, |now| {
            if !now.rules.is_like(&view.rules) {
                return Err(Error::conflict(name, "has another definition now; try again"));
            }
            if !(is_remade || stopped_store || is_reopened) {
                self.check_same_epoch(&view, now)?;
            }
            let mut record = floors.stored_in(&reopened(now).unwrap_or_else(|| now.clone()), open);
            // The floor shows that writes were lost, so nobody can say otherwise of the other counters.
            let is_shown =
                |doubt: &&mut Doubt| lies_above && !is_sound && doubt.cause == Cause::NewLineage;
            if let Some(doubt) =
                record.doubt.as_mut().filter(is_shown).filter(|_| floors.only.is_some())
            {
                doubt.cause = Cause::Rollback;
            }
            Ok(record)
        });
        self.bind(&stored.await?, &floors, open).await?;
        Ok(recovered)
    }

    /// The sequence with the doubt that it has or is about to get, and whether its record is lost.
    /// If a tombstone has its key, `definition` is given that.
    async fn find_to_recover(
        &self,
        definition: &mut Definition,
        is_dry_run: bool,
    ) -> Result<(View, bool)> {
        let name = &definition.name.clone();
        name::check_name(name)?;
        let read = async || match is_dry_run {
            true => self.peek_last_word(&CounterId::of(name)).await,
            false => self.settle_record(name, Depth::LastWord).await,
        };
        let mut found = read().await?;
        if found.is_none() && !is_dry_run {
            Rules::new(definition)?;
            // This keeps `ensure` from making it anew while running clients put the record back.
            if !self.last_word().is_redis() {
                self.change_sql_header(|header| header.note_lost(name)).await?;
            }
            self.announce().await?;
            pause_for(REPORT_WINDOW).await;
            found = read().await?;
        }
        found.as_ref().map(check_not_moved).transpose()?;
        match found {
            Some(view) if view.record.state == State::Live => {
                Ok((self.as_reviewed(view).await?, false))
            }
            found if definition.is_spelled_out() => {
                let kept = found.and_then(|old| old.record.definition.key.0);
                definition.key.0 = definition.key.0.or(kept);
                let record = Record::new(Rules::new(definition)?.definition().clone());
                Ok((self.vacant(record).await?, true))
            }
            Some(_) => {
                let advice = self.advise(Advice::GiveDefinition(name));
                let reason = format!(
                    "was deleted. If it was created again, and the store has lost that, {advice}"
                );
                Err(Error::conflict(name, reason))
            }
            None => {
                let meant =
                    self.nearest(name).await.map(|other| format!(" Or did you mean \"{other}\"?"));
                let (advice, meant) =
                    (self.advise(Advice::GiveDefinition(name)), meant.unwrap_or_default());
                invalid!(
                    "no record of \"{name}\" is left, so its definition is unknown; {advice}.{meant}"
                )
            }
        }
    }

    /// After a fault since `then`, more IDs may be in use than a floor from before it says.
    fn check_same_epoch(&self, then: &View, now: &View) -> Result<()> {
        match now
            .record
            .doubt
            .as_ref()
            .filter(|_| now.record.floor_epoch != then.record.floor_epoch)
        {
            Some(doubt) => Err(self.needs_floor(now, doubt.cause, None, None)),
            None => Ok(()),
        }
    }

    /// A floor speaks of the store's present period, which must not be one that is long over.
    fn check_own_clock(&self, view: &View) -> Result<()> {
        let (here, there) = (view.rules.period((self.own_time)()), view.current_period());
        if here > there && is_ahead(&view.rules, here, view.now) {
            invalid!(
                "the store's clock says {there}, and this machine's {here}; put the wrong one right first"
            );
        }
        Ok(())
    }

    /// Each floor, beside what the store knows of its counters.
    async fn listed(&self, view: &View, floors: &Floors) -> Result<Vec<CounterFloor>> {
        let mut known = std::collections::BTreeMap::new();
        for (id, cell) in self.scan(view).await?.cells {
            let value =
                succession::last_leased(&view.record, &cell).max(view.record.floor_in(id.period));
            for partition in [id.partition.as_deref().map(str::to_owned), None] {
                let highest = known.entry((partition, id.period)).or_insert(value);
                *highest = value.max(*highest);
            }
        }
        if floors.only.is_none() && view.rules.prints_partition() {
            check_no_zero_is_dropped(known.keys(), floors)?;
        }
        let shared = floors.shared.map(|above| ((None, view.current_period()), above));
        let all = shared.into_iter().chain(floors.single.clone());
        let listed = all.map(|(counter, above)| CounterFloor {
            above,
            counter: known.get(&counter).copied().flatten().or(view.record.floor_in(counter.1)),
            period: Some(counter.1).filter(|&period| period != Period::NONE),
            partition: counter.0,
        });
        Ok(listed.collect())
    }

    /// Stores the floors of single counters, waits for running clients, and resumes.
    async fn bind(&self, view: &View, floors: &Floors, open: (Period, Period)) -> Result<()> {
        let name = &*view.id.sequence;
        let counter = |partition: &Option<String>, period| CounterId {
            partition: partition.as_deref().map(Into::into),
            period,
            ..view.id.clone()
        };
        let single =
            floors.single.iter().map(|((of, period), &above)| (counter(of, *period), Some(above)));
        self.give_floors(view, single.collect(), false).await?;
        self.make_durable(view).await?;
        self.announce().await?;
        pause_for(REPORT_WINDOW).await;

        let now = self.amend(name, |now| {
            self.check_same_epoch(view, now)?;
            let record = floors.stored_in(now, open);
            let answer = if floors.only.is_some() { record::answered } else { record::vouched };
            Ok(answer(now, record, (self.own_time)()))
        });
        let now = now.await?;

        let mut rest = Vec::new();
        if floors.only.is_some() || !now.record.definition.partitioned {
            let through =
                now.record.doubt.as_ref().filter(|doubt| !doubt.vouched).map(|doubt| doubt.through);
            let first = if floors.only.is_some() { now.first_open() } else { now.current_period() };
            let periods =
                now.rules.periods(first, now.current_period().max(through.unwrap_or_default()));
            let floor = |period| floors.single.get(&(floors.only.clone(), period)).copied();
            rest.extend(
                periods
                    .take(MOST_PERIODS)
                    .map(|period| (counter(&floors.only, period), floor(period))),
            );
        }
        if floors.only.is_none() {
            // Any other counter resumes by itself when it is next used.
            let is_direct_and_strict = self.ledger.is_none() && now.record.definition.strict;
            let cells = self.scan(&now).await?.cells.into_iter().filter(|(_, cell)| {
                let guard =
                    cell.guard.as_ref().filter(|guard| guard.floor_epoch == now.record.floor_epoch);
                guard.is_some_and(|guard| {
                    cell.value.is_none() || (is_direct_and_strict && guard.grant.is_some())
                })
            });
            rest.extend(cells.map(|(id, _)| (id, None)));
        }
        self.give_floors(&now, rest, true).await?;
        self.make_durable(&now).await?;
        self.announce().await
    }

    /// Unless `must_resume`, a counter may go on waiting for reports once its floor is stored.
    async fn give_floors(
        &self,
        view: &View,
        floors: Vec<(CounterId, Option<i64>)>,
        must_resume: bool,
    ) -> Result<()> {
        let cached = CachedRecord::of(view);
        let give = async |(id, floor): (CounterId, Option<i64>)| {
            let floor = Some((view.record.floor_epoch, floor));
            let goal = Goal {
                floor,
                keeps_floor: true,
                must_read_ledger: true,
                may_wait: must_resume,
                ..Goal::default()
            };
            match self.settle_counter(&Counter::new(&cached, id.partition, id.period), goal).await {
                Err(Error::NeedsFloor { .. }) if !must_resume => Ok(()),
                outcome => outcome.map(drop),
            }
        };
        stream::iter(floors).map(give).buffer_unordered(COUNTERS_AT_ONCE).try_collect().await
    }
}

async fn read_in_use(view: &View, lines: Box<dyn BufRead + Send>, is_short: bool) -> Result<Found> {
    let earlier = view.record.past.iter().map(|past| Rules::new(&past.definition));
    let reader = InUse::new(view.rules.clone(), earlier.collect::<Result<_>>()?, view.first_open());
    if is_short {
        return reader.read(lines);
    }
    // This thread also refills every buffer.
    let read = tokio::task::spawn_blocking(move || reader.read(lines)).await;
    read.map_err(|failure| Error::Invalid(format!("cannot read the list: {failure}")))?
}

/// A column of integers turns the partition `01` into `1`, and `01` would then count as unused.
fn check_no_zero_is_dropped<'a>(
    known: impl Iterator<Item = &'a (Option<String>, Period)>,
    floors: &Floors,
) -> Result<()> {
    for counter @ (partition, period) in known {
        let Some(name) = partition.as_deref().filter(|name| name.starts_with('0')) else {
            continue;
        };
        let short = name.trim_start_matches('0');
        let is_listed = |counter| floors.single.contains_key(counter);
        if !is_listed(counter) && is_listed(&(Some(short.to_owned()), *period)) {
            invalid!(
                "the list has the partition {short:?} but not {name:?}, which the store knows; if \
                 a column of integers has dropped zeros, put them back. If not, add a number of \
                 {name:?}"
            );
        }
    }
    Ok(())
}
