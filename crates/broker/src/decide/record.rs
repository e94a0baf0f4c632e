//! Whether a record can still be believed.

use super::View;
use crate::{
    Cause, Millis,
    record::{Disk, Doubt, Record, State, fresh_token},
    store::Server,
};

/// How long a recovery waits for running clients: a check each second, a time-out, and slack.
pub const REPORT_WINDOW: Millis = 4000;

/// How far ahead of the store's clock a period can have been used: clients lease the next period
/// a few seconds early, and a lost primary's clock may have run ahead of its successor's.
pub(crate) const PERIOD_MARGIN: Millis = 60_000;

/// The record to write before a sequence without a ledger may be used, if any.
pub(crate) fn review(view: &View) -> Option<Record> {
    let (record, server) = (&view.record, view.server.as_ref()?);
    if record.state == State::Deleted {
        return None;
    }
    if !view.registered {
        return Some(doubted(view, Cause::KeysLost));
    }
    if is_unbroken(view) {
        let lineage = Some(server.lineage.clone());
        let current = Record { lineage, disk: disk(record.disk, server), ..record.clone() };
        return (current != *record).then_some(current);
    }
    if record.disk == Disk::Trusted && server.loaded_own_file() {
        return Some(in_new_life(view, record.clone()));
    }
    Some(doubted(view, Cause::NewLineage))
}

/// Whether the record was stamped in the server's present life.
pub(crate) fn is_unbroken(view: &View) -> bool {
    let both = view.server.as_ref().zip(view.record.lineage.as_ref());
    both.is_some_and(|(server, stamped)| server.continues(stamped))
}

/// The record in a new era, in which every counter that may have been used needs a floor.
pub(crate) fn doubted(view: &View, cause: Cause) -> Record {
    let earlier = view.record.doubt.as_ref().map(|doubt| doubt.through).unwrap_or_default();
    let soon = view.rules.period(view.now + PERIOD_MARGIN);
    let through = soon.max(earlier).max(view.id.period).max(view.current_period());
    let doubt = Some(Doubt { cause, through, reports_due: None, vouched: false });
    in_new_life(view, Record { era: fresh_token(), doubt, ..view.record.clone() })
}

/// `record`, stamped with the server's lineage and a life that no guard has.
pub(crate) fn in_new_life(view: &View, record: Record) -> Record {
    let disk = match &view.server {
        Some(server) if server.append_only && !server.replaceable => Disk::Trusted,
        // A file that says `Trusted` must not outlive that being true.
        Some(server) if server.append_only && record.disk != Disk::Ignored => Disk::Replicated,
        _ => Disk::Ignored,
    };
    let lineage = view.server.as_ref().map(|server| server.lineage.clone());
    Record { life: fresh_token(), lineage, disk, ..record }
}

fn disk(so_far: Disk, server: &Server) -> Disk {
    match so_far {
        _ if !server.append_only => Disk::Ignored,
        Disk::Trusted if server.replaceable => Disk::Replicated,
        // While there is a backlog, a replica that has dropped off may come back.
        _ if !server.replaceable && !server.backlog => Disk::Trusted,
        _ => so_far,
    }
}

/// Whether running clients have yet to be told of the record's doubt. If the store's clock has
/// stepped back, they are told again, so that the wait stays short.
pub(crate) fn needs_announcing(view: &View) -> bool {
    let untold = |doubt: &Doubt| match doubt.reports_due {
        None => true,
        Some(due) => due > view.now + 2 * REPORT_WINDOW,
    };
    view.record.state == State::Live && view.record.doubt.as_ref().is_some_and(untold)
}
