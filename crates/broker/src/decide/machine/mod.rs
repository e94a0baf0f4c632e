//! The state machine of recovery. [`next_step`] says what to do from what was read, and
//! `Broker::settle` does it, reads again, and asks again.
//!
//! Records are judged before counters. With a ledger, the counter in Redis comes next. The ledger's
//! is read only when room is short, the ceiling is new to this client, or the caller asks.
//! ARCHITECTURE.md defines the words.
//!
//! | Role | State | Next step |
//! | --- | --- | --- |
//! | **The record that has the last word** | | |
//! | any | missing, and nobody remembers it | done: no such sequence |
//! | any | missing, but remembered | put it back, in doubt |
//! | lone Redis | restarted from its own trusted file | new primary epoch |
//! | lone Redis | any other new lineage, or part of the registry lost | doubt: new floor epoch |
//! | SQL | new lineage, unless commits were synchronous | doubt |
//! | any | in doubt, and clients were not told | announce; set when reports are due |
//! | **The record in Redis** | | |
//! | joining | the ledger has another definition of the name | refuse |
//! | joining | does not name the ledger | name it, which stops all raising of ceilings |
//! | joining | names it | give the ledger its counters; then mirror |
//! | with ledger | needs the ledger, which this client lacks | refuse |
//! | with ledger | names another ledger | refuse, unless the user replaces that one |
//! | with ledger | the ledger is behind it, or has a new lineage | fence it; repair the ledger from Redis; doubt what Redis cannot show |
//! | with ledger | tells of a deletion that the ledger's counters have outlived | doubt; keep those counters |
//! | with ledger | the ledger lacks it, and was stopped for a loss | give it to the ledger, in doubt |
//! | with ledger | out of date | mirror the ledger's |
//! | with ledger | missing, or of an old lineage | count the loss; mirror the ledger's, in a new primary epoch |
//! | any | a date before the one to be printed is still open | close it |
//! | **The counter that has the last word** | | |
//! | any | behind a witness | doubt; for a ledger, repair as above |
//! | any | new, and no doubt reaches its period | begin a run |
//! | lone Redis | of an old primary epoch | begin a run above its high-water mark |
//! | any | in doubt, and below this client's ceiling | report: raise its high-water mark |
//! | any | in doubt | wait for reports; ask for a floor; begin a run above all |
//! | any | without a value, but with its guard | the same, with no wait: the guard has the highest ceiling |
//! | any | below a floor, even one that only this client remembers | raise it |
//! | any | dated, never reset, and first used today | note the day in the record |
//! | SQL | strict, and a Redis holds a grant of it | refuse, unless a floor is given |
//! | **The counter in Redis** | | |
//! | lone Redis | short of room | raise the ceiling; with a trusted file, wait until it is in there |
//! | with ledger | missing, of an old primary epoch, or behind this client | begin a run with no grant |
//! | with ledger | lacks a floor that the ledger or this client has | copy it |
//! | with ledger | the ledger has given it a grant that it lacks | wait a second; then begin a run with no grant |
//! | with ledger | short of room | take a grant; move the counter to its start, and the ceiling to its end |
//! | any | none of these | done |

mod counters;
mod records;

use super::{
    View, record,
    step::{Event, Facts, Goal, Notes, Place, Role, Step},
};
use crate::Cause;

/// Either a state is sound, and the machine looks at the next, or it has found its step.
type Sound<T> = Result<T, Step>;

/// The next step, and the store's view if its record can be believed.
pub(crate) fn next_step(facts: &Facts, goal: &Goal, notes: &Notes) -> (Step, Option<View>) {
    let role = Role::of(&facts.store, facts.cached.as_ref(), facts.has_ledger);
    let machine = Machine { facts, goal, notes, role };
    match machine.record() {
        Ok(view) => {
            let last = machine.beyond_record(&view);
            (last.map_or_else(|step| step, |done| Step::Done(Some(Box::new(done)))), Some(view))
        }
        Err(step) => (step, None),
    }
}

struct Machine<'a> {
    facts: &'a Facts,
    goal: &'a Goal,
    notes: &'a Notes,
    role: Role,
}

fn doubt(place: Place, view: &View, cause: Cause) -> Step {
    let write = view.record_write(record::doubted(view, cause));
    Step::Write(place, Box::new(write), Event::Doubted(cause))
}
