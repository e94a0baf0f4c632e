//! What concerns a whole store after a restore: stopping every sequence, or resuming every one.

use serde::Serialize;

use super::{
    Broker,
    settle::{WentBack, pause_for},
};
use crate::{
    Advice, Cause, Error, Result,
    cached::is_ahead,
    decide::{
        View, counter, merge,
        record::{self, REPORT_WINDOW},
        step::{Depth, Goal},
        succession,
    },
    header::{Names, SqlHeader},
    lineage::Timeline,
    record::{Record, State},
    store::{CounterId, Scan},
};

/// How a store's sequences stand after a call that concerns them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StoreReport {
    /// Whether the SQL store or the ledger was not there before.
    pub is_made: bool,
    /// How many sequences had another ledger until now.
    pub taken_over: usize,
    /// The sequences that can be leased from.
    pub running: Vec<String>,
    /// The sequences that need a floor, for all or some of their partitions.
    pub stopped: Vec<String>,
    /// Whether the store may lack sequences that were in use, so that `ensure` creates none.
    pub may_lack_names: bool,
    /// After a restore, the database's other prefixes. Each is a store of its own, and was not stopped.
    pub other_prefixes: Vec<String>,
}

impl Broker {
    /// Stops every sequence until it has a floor, on the user's word that the store went back or
    /// was lost. Returns once running clients have dropped what they had buffered.
    pub async fn recover_restored(&self) -> Result<StoreReport> {
        self.mend_names().await?;
        let is_made = !self.is_set_up().await?;
        if is_made {
            if self.ledger.is_some() {
                self.check_other_ledger_is_lost().await?;
            }
            self.make(SqlHeader { names: Names::Some, ..SqlHeader::default() }).await?;
            // Running clients may have kept the lost ledger's sequences in Redis.
            self.init().await?;
        }
        self.accept_database().await?;
        let losses = self.losses_unknown_to_ledger().await?;
        self.stop_all_and_wait().await?;
        if let Some(losses) = losses {
            self.accept_losses(losses).await?;
        }
        if self.last_word().is_redis() && self.names().await?.is_empty() {
            let advice = self.advise(Advice::PassLedger);
            let cause =
                format!("it holds no sequence, so none was stopped. If it has a ledger, {advice}");
            return Err(Error::setup(self.store.url(), cause));
        }
        let other_prefixes = self.last_word().other_prefixes().await?;
        Ok(StoreReport { is_made, other_prefixes, ..self.report().await? })
    }

    /// A lone Redis may lose a stop before a client has seen it, or get a lost record back from a
    /// client only during the wait. That client keeps its buffer, so all is then stopped again.
    async fn stop_all_and_wait(&self) -> Result<()> {
        let mut rounds = self.rounds();
        loop {
            rounds.next().await?;
            self.stop_all(Cause::Rollback, None).await?;
            if !self.last_word().is_redis() {
                pause_for(REPORT_WINDOW).await;
                return Ok(());
            }
            let (mark, stops) = (self.store.pulse().await?.mark, self.stops().await?);
            pause_for(REPORT_WINDOW).await;
            let are_stopped = stops.iter().flatten().all(|&cause| cause == Some(Cause::Rollback));
            if are_stopped && stops == self.stops().await? && mark == self.store.pulse().await?.mark
            {
                return Ok(());
            }
        }
    }

    /// For each name that has a sequence in service: why it was last stopped, if it ever was.
    async fn stops(&self) -> Result<Vec<Option<Option<Cause>>>> {
        self.each_name(async |name| {
            let record = self.peek(&CounterId::of(&name)).await?.map(|view| view.record);
            Ok(record.filter(Record::is_in_service).map(|record| Some(record.doubt?.cause)))
        })
        .await
    }

    /// Resumes every sequence that stopped only because of a new lineage, on the user's word that
    /// no write was lost. One that is known to have lost some stays stopped.
    pub async fn recover_nothing_lost(&self) -> Result<StoreReport> {
        self.accept_database().await?;
        self.compare_losses().await?;
        self.each_name(async |name| {
            let resumed = |view: &View| {
                let is_liftable = record::open_doubt(view) == Some(Cause::NewLineage);
                Ok(is_liftable
                    .then(|| record::vouched(view, view.record.clone(), (self.own_time)())))
            };
            self.change_record_alone(&name, resumed).await
        })
        .await?;
        if !self.last_word().is_redis() {
            self.trust_names(true).await?;
        }
        self.report().await
    }

    /// The user has said what became of the database, so it may lie somewhere else than it did.
    async fn accept_database(&self) -> Result<()> {
        if self.last_word().is_redis() {
            return Ok(());
        }
        self.required_header().await?;
        if self.ledger.is_some() {
            self.check_other_ledger_is_lost().await?;
        }
        self.accept_place().await?;
        if self.ledger.is_some() {
            let (ledger, file) = (self.ledger_id().await?, self.ledger_file().await?);
            if self.redis_header().await?.is_some_and(|header| header.ledger == ledger) {
                self.change_redis_header(|header| header.file.clone_from(&file)).await?;
            }
        }
        Ok(())
    }

    /// Lets a missing name count as new again. Unless `is_users_word`, only a new lineage is
    /// forgiven.
    async fn trust_names(&self, is_users_word: bool) -> Result<()> {
        let lineage = self.timeline().await?.as_ref().map(Timeline::lineage);
        self.change_sql_header(|header| {
            header.lineage.clone_from(&lineage);
            if is_users_word {
                (header.names, header.lost, header.imports) = Default::default();
            }
        })
        .await
        .map(drop)
    }

    /// Puts every sequence but one in doubt. The header goes first, so that no name which the
    /// store has forgotten is created anew meanwhile.
    pub(super) async fn stop_all(&self, cause: Cause, except: Option<&str>) -> Result<()> {
        if !self.last_word().is_redis() {
            self.change_sql_header(|header| header.names = Names::Some).await?;
        }
        self.each_name(async |name| {
            let stopped = |view: &View| {
                let is_meant = (view.record.state != State::Deleted || view.is_redis())
                    && Some(&*name) != except;
                Ok(is_meant.then(|| record::doubted(view, cause)))
            };
            self.change_record_alone(&name, stopped).await
        })
        .await?;
        self.announce().await
    }

    /// Follows up on one sequence that has shown that the SQL store or the ledger went back. If
    /// Redis made up for that, it may for the others too; if not, they all stop.
    pub(super) async fn review_others(&self, witness: &str, found: WentBack) -> Result<()> {
        let Ok(_alone) = self.reviewing.try_lock() else { return Ok(()) };
        if !found.is_made_up {
            return self.stop_all(found.cause, Some(witness)).await;
        }
        let timeline = self.timeline().await?;
        let header = self.required_header().await?;
        if timeline.zip(header.lineage).is_none_or(|(now, then)| now.continues(&then)) {
            let sign = format!("{} was found behind Redis, and raised", self.last_word().url());
            self.tell_of_second_ledger(self.ledger_id().await?, sign).await;
        }
        self.repair_ledger(Some(witness), found.cause).await?;
        self.announce().await
    }

    /// Gives a ledger that went back all that Redis has. Names that both have forgotten can be
    /// ruled out only if Redis is whole, which shows in that no sequence had to stop.
    pub(super) async fn repair_ledger(&self, done: Option<&str>, cause: Cause) -> Result<()> {
        let is_running = self.each_name(async |name| {
            let suspects_ledger = (Some(&*name) != done).then_some(cause);
            let goal = Goal { depth: Depth::LastWord, suspects_ledger, ..Goal::default() };
            let view = self.settle_alone(&CounterId::of(&name), None, goal).await.0?;
            Ok(view.map(|view| record::open_doubt(&view).is_none()))
        });
        let is_running: Vec<_> = is_running.await?.into_iter().flatten().collect();
        match !is_running.is_empty() && is_running.iter().all(|&each| each) {
            true => self.trust_names(false).await,
            false => self.change_sql_header(|header| header.names = Names::Some).await.map(drop),
        }
    }

    /// Whether Redis shows a grant or a change of this sequence that the ledger lacks.
    pub(super) async fn is_ledger_behind(&self, name: &str) -> Result<bool> {
        let id = CounterId::of(name);
        let front = View::of(&id, &self.store.read(&id).await?)?;
        let is_mirror = |view: &View| view.record.ledger.is_some_and(|link| link.mirrors.is_some());
        let Some(front) = front.filter(|view| is_mirror(view) && view.record.is_in_service())
        else {
            return Ok(false);
        };
        // Redis is read first, so a grant that is taken meanwhile makes the ledger no lower.
        let in_redis = self.store.scan(name, front.record.definition.partitioned).await?.cells;
        let in_ledger = self.last_word().scan(name, true).await?.cells;
        let in_ledger: std::collections::BTreeMap<_, _> = in_ledger.into_iter().collect();
        let Some(held) = View::of(&id, &self.last_word().read(&id).await?)? else {
            return Ok(true);
        };
        let is_behind =
            in_redis.iter().filter(|(id, _)| id.period >= held.first_open()).any(|(id, cell)| {
                let granted = cell.guard.as_ref().map(|guard| guard.high_water);
                granted
                    > in_ledger
                        .get(id)
                        .and_then(counter::highest_known)
                        .max(Some(held.rules.origin()))
            });
        let is_same = held.record.id == front.record.id && held.record.state == State::Live;
        Ok(merge::is_ahead(&front, &held) || (is_same && is_behind))
    }

    /// Whether there is a sign that the store has lost the record of some name.
    pub(super) async fn may_lack_names(&self) -> Result<bool> {
        if self.last_word().is_redis() {
            let records = self.each_name(async |name| self.peek(&CounterId::of(&name)).await);
            return Ok(records.await?.iter().flatten().any(record::shows_loss));
        }
        Ok(!self.required_header().await?.proves_new("", self.timeline().await?.as_ref()))
    }

    /// Only the present counter can lift a doubt, so no other is read.
    async fn is_in_doubt(&self, view: &View) -> Result<bool> {
        if record::open_doubt(view).is_none() {
            return Ok(false);
        }
        let id = CounterId { period: view.current_period(), ..view.id.clone() };
        let cell = self.store_of(view).read(&id).await?.cell;
        Ok(succession::is_in_doubt(view, &Scan { cells: vec![(id, cell)], whole: true }))
    }

    /// Which sequences run, and which need a floor.
    pub(super) async fn report(&self) -> Result<StoreReport> {
        let states = self.each_name(async |name| {
            let view = self.peek_last_word(&CounterId::of(&name)).await?;
            let Some(view) = view.filter(|view| view.record.is_in_service()) else {
                return Ok(None);
            };
            let view = self.as_reviewed(view).await?;
            let is_stopped = is_ahead(&view.rules, view.record.open_from, view.now)
                || self.is_in_doubt(&view).await?;
            Ok(Some((name, is_stopped)))
        });
        let mut report = StoreReport::default();
        if !self.last_word().is_redis() {
            report.may_lack_names = self.may_lack_names().await?;
        }
        for (name, is_stopped) in states.await?.into_iter().flatten() {
            if is_stopped { &mut report.stopped } else { &mut report.running }.push(name);
        }
        Ok(report)
    }
}
