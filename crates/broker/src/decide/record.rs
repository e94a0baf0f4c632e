//! Whether a record can still be believed, and the doubt that it carries if not.

use super::View;
use crate::{
    Cause, Millis, Period, Unit,
    header::SqlHeader,
    record::{Disk, Doubt, Record, State},
    store::{AppendOnlyFile, Distrust, Server, Timeline},
    token::{FloorEpoch, PrimaryEpoch},
};

/// How long a recovery waits for running clients: a check each second, a time-out, and slack.
pub const REPORT_WINDOW: Millis = 4000;

/// How far ahead of the store's clock a period can have been used: clients lease the next period
/// a few seconds early, and a lost primary's clock may have run ahead of its successor's.
pub(crate) const PERIOD_MARGIN: Millis = 60_000;

/// What must happen to a record that has the last word before it is used: nothing, a write of
/// this record, or doubt for this cause. `header` stands in for a SQL record's missing lineage.
pub(crate) fn review(view: &View, header: Option<&SqlHeader>) -> Option<Result<Record, Cause>> {
    let record = &view.record;
    // An old tombstone may hide a later sequence. On SQL, the header tells of that.
    let is_tombstone = record.state == State::Deleted;
    if is_tombstone && view.server.is_none() {
        return None;
    }
    let mut current = stamped(view, record.clone());
    if let Some(server) = &view.server {
        let restarted =
            record.lineage.as_ref().is_some_and(|then| server.restarted_from_file_of(then));
        match (view.registered || is_tombstone, is_unbroken(view)) {
            (false, _) => return Some(Err(Cause::KeysLost)),
            (true, true) => current.disk = disk(record.disk, server),
            (true, false) if restarted && record.disk == Disk::Trusted => {
                current = in_new_epoch(view, current);
            }
            (true, false) => return Some(Err(Cause::NewLineage)),
        }
    }
    let earlier = record.lineage.as_ref().or(header.and_then(|header| header.lineage.as_ref()));
    if view.timeline.as_ref().zip(earlier).is_some_and(|(now, then)| !now.continues(then)) {
        return Some(Err(Cause::NewLineage));
    }
    (current != *record).then_some(Ok(current))
}

/// Whether the record needs no step before its counters are leased from.
pub(crate) fn is_sound(view: &View) -> bool {
    let is_believed = match view.record.ledger {
        None => review(view, None).is_none() && !needs_announcing(view),
        Some(link) => {
            let lineage = view.server.as_ref().map(|server| &server.lineage);
            let is_stamped = lineage.is_some() && lineage == view.record.lineage.as_ref();
            link.mirrors.is_some() && is_stamped && view.registered
        }
    };
    is_believed && view.record.is_in_service()
}

/// Whether the record was stamped in Redis's present lineage.
pub(crate) fn is_unbroken(view: &View) -> bool {
    let both = view.server.as_ref().zip(view.record.lineage.as_ref());
    both.is_some_and(|(server, stamped)| server.continues(stamped))
}

/// `record` with the lineage of the store that `view` was read from.
pub(crate) fn stamped(view: &View, record: Record) -> Record {
    let of_redis = view.server.as_ref().map(|server| server.lineage.clone());
    Record { lineage: of_redis.or(view.timeline.as_ref().map(Timeline::lineage)), ..record }
}

/// `record`, stamped, and with what the store's disk is worth to it.
pub(crate) fn placed(view: &View, record: Record) -> Record {
    let disk = view.server.as_ref().map_or(Disk::Ignored, |server| disk(record.disk, server));
    stamped(view, Record { disk, ..record })
}

/// The same, in a primary epoch that no guard has.
pub(crate) fn in_new_epoch(view: &View, record: Record) -> Record {
    placed(view, Record { primary_epoch: PrimaryEpoch::fresh(), ..record })
}

fn disk(so_far: Disk, server: &Server) -> Disk {
    match &server.file {
        AppendOnlyFile::Off | AppendOnlyFile::Untrusted(Distrust::NeverSynced) => Disk::Ignored,
        _ if server.replaceable && so_far != Disk::Ignored => Disk::Replicated,
        AppendOnlyFile::Trusted { .. } if !server.replaceable => Disk::Trusted,
        // A client of format 1 would trust the file again at once. A restart is refused anyway.
        _ => so_far,
    }
}

/// The record in a new floor epoch, in which every counter that may have been used needs a floor.
pub(crate) fn doubted(view: &View, cause: Cause) -> Record {
    // A known loss that has no floor yet stays the cause. Were it replaced by `NewLineage`, the
    // user's word that a restart lost nothing would lift it.
    let epoch = view.cell.guard.as_ref().map(|guard| guard.floor_epoch);
    let has_resumed = !view.record.definition.partitioned && epoch == Some(view.record.floor_epoch);
    let is_unanswered = |doubt: &&Doubt| match doubt.through {
        Period::NONE => !doubt.vouched && !has_resumed,
        Period::LAST => true,
        through => !doubt.vouched && view.has_several_counters() && view.first_open() <= through,
    };
    let unanswered = view.record.doubt.as_ref().filter(is_unanswered);
    let earlier = unanswered.map(|doubt| doubt.cause).filter(|earlier| earlier.is_known_loss());
    let cause = earlier.filter(|_| cause == Cause::NewLineage).unwrap_or(cause);

    let through = if view.rules.reset() == Unit::Never { Period::NONE } else { Period::LAST };
    let doubt = Some(Doubt { cause, through, reports_due: None, vouched: false });
    in_new_epoch(view, Record { floor_epoch: FloorEpoch::fresh(), doubt, ..view.record.clone() })
}

/// Whether the record's doubt still reaches every period to come.
pub(crate) fn is_open_ended(record: &Record) -> bool {
    record.doubt.as_ref().is_some_and(|doubt| doubt.through == Period::LAST)
}

/// `record` once a first floor has arrived. Periods that begin a minute from now, by both the
/// store's clock and the client's, cannot have been used, and will need no floor.
pub(crate) fn answered(view: &View, mut record: Record, own_time: Millis) -> Record {
    let soon = view.rules.furthest_period(view.now.max(own_time) + PERIOD_MARGIN);
    if let Some(doubt) = record.doubt.as_mut().filter(|doubt| doubt.through == Period::LAST) {
        doubt.through = soon.max(view.id.period).max(view.current_period());
    }
    record
}

/// `record` once the stored floors answer its doubt for every counter.
pub(crate) fn vouched(view: &View, record: Record, own_time: Millis) -> Record {
    let mut record = answered(view, record, own_time);
    record.doubt.iter_mut().for_each(|doubt| doubt.vouched = true);
    record
}

/// The cause for which a counter of an open period that has not yet resumed needs a floor.
pub(crate) fn open_doubt(view: &View) -> Option<Cause> {
    let is_open = |doubt: &&Doubt| !doubt.vouched && view.first_open() <= doubt.through;
    view.record.doubt.as_ref().filter(is_open).map(|doubt| doubt.cause)
}

/// Whether the record's doubt is so new that no counter can have resumed from it.
pub(crate) fn is_stopped_for_all(view: &View) -> bool {
    view.record.doubt.as_ref().is_some_and(|doubt| doubt.reports_due.is_none())
}

/// Whether running clients have yet to be told of the record's doubt. If the store's clock has
/// stepped back, they are told again, so that the wait stays short.
pub(crate) fn needs_announcing(view: &View) -> bool {
    let is_untold =
        |doubt: &Doubt| doubt.reports_due.is_none_or(|due| due > view.now + 2 * REPORT_WINDOW);
    view.record.state == State::Live && view.record.doubt.as_ref().is_some_and(is_untold)
}

/// The record once they have been told. `view` must have been read after that.
pub(crate) fn announced(view: &View) -> Record {
    let mut record = view.record.clone();
    record.doubt.iter_mut().for_each(|doubt| doubt.reports_due = Some(view.now + REPORT_WINDOW));
    record
}

/// The record with today as its last day in use, if it keeps one and has an earlier.
pub(crate) fn used_today(view: &View) -> Option<Record> {
    let last_day = view.rules.day(view.rules.date(view.now));
    let is_due = view.rules.reset() == Unit::Never && view.record.last_day < last_day;
    is_due.then(|| Record { last_day, ..view.record.clone() })
}

/// Whether a lone Redis may have lost writes since this record was made, even if it has a floor now.
pub(crate) fn shows_loss(view: &View) -> bool {
    let stored = view.record.doubt.as_ref().map(|doubt| doubt.cause);
    let cause = review(view, None).and_then(Result::err).or(stored);
    matches!(cause, Some(Cause::NewLineage | Cause::KeysLost | Cause::Rollback))
}
