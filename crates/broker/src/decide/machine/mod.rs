//! The state machine of recovery. [`next_step`] says what to do from what was read, and
//! `Broker::settle` does it, reads again, and asks again.
//!
//! The first row that applies wins. A *witness* is a running client, or Redis for its ledger.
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
//! | joining | does not name the ledger | name it, which stops all raising of ceilings |
//! | joining | names it | give the ledger its counters; then mirror |
//! | with ledger | names another ledger | refuse, unless the user replaces that one |
//! | with ledger | the ledger is behind it, or has a new lineage | repair the ledger from Redis; doubt what Redis cannot show |
//! | with ledger | missing, of an old lineage, or out of date | mirror the ledger's; new primary epoch, unless only out of date |
//! | **The counter that has the last word** | | |
//! | any | behind a witness | doubt; for a ledger, repair as above |
//! | any | new, and no doubt reaches its period | begin a run |
//! | lone Redis | of an old primary epoch | begin a run above its high-water mark |
//! | any | in doubt, and below this client's ceiling | report: raise its high-water mark |
//! | any | in doubt, or without a value | wait for reports; ask for a floor; begin a run above all |
//! | any | below a floor | raise it |
//! | **The counter in Redis** | | |
//! | lone Redis | short of room | raise the ceiling, by way of the disk if that is trusted |
//! | with ledger | missing, of an old primary epoch, or behind this client | begin a run with no grant |
//! | with ledger | the ledger has given it a grant that it lacks | wait a second; then begin a run with no grant |
//! | with ledger | short of room | take a grant, and put it in force |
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
