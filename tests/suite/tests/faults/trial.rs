//! One store, shared by a party for each remedy, kind of client and kind of sequence. Each has a
//! key prefix of its own, so one fault puts them all to the test.

use std::{
    panic::resume_unwind,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
};

use idlease_client::{Definition, Outcome};

use crate::{
    party::{Clients, Party, Remedy},
    support::side_by_side,
};

/// A plain, a dated and a strict sequence. In the rig's cluster, one primary holds all three.
/// The last two have partitions.
pub const SEQUENCES: [&str; 3] = ["tickets", DATED, STRICT];
pub const STRICT: &str = "events";
pub const DATED: &str = "receipts";

pub struct Trial(Vec<(String, Party)>);

impl Trial {
    /// Creates the sequences, and takes an ID from each.
    pub fn begin(store: &str, remedies: &[Remedy]) -> Trial {
        static PREFIXES: AtomicU32 = AtomicU32::new(0);
        let [plain, dated, strict] = SEQUENCES.map(Definition::new);
        let dated = dated.format("{partition}-{yyyy}-{seq:14}").timezone("UTC").partitioned();
        let definitions = [plain, dated, strict.strict().partitioned()];

        let mut parties = Vec::new();
        for remedy in remedies {
            for clients in [Clients::Living, Clients::Fresh] {
                let [shared, own] =
                    [(); 2].map(|()| format!("trial{}", PREFIXES.fetch_add(1, Relaxed)));
                let sharing = definitions.iter().map(|definition| (&shared, definition.clone()));
                for (prefix, definition) in
                    sharing.chain(backdated(remedy, clients).map(|each| (&own, each)))
                {
                    let name = format!(
                        "{clients:?} {} {:?} {remedy:?}",
                        definition.name, definition.format
                    );
                    let party = Party::new(store, prefix.clone(), definition, remedy.clone());
                    parties.push((name, party, clients));
                }
            }
        }
        side_by_side(&mut parties, |(_, party, clients)| party.begin(*clients));
        Trial(parties.into_iter().map(|(name, party, _)| (name, party)).collect())
    }

    /// Runs each party on a thread whose name says, in a panic, which party it is.
    pub fn each(&self, work: impl Fn(&Party) + Sync) {
        thread::scope(|scope| {
            let threads = self.0.iter().map(|(name, party)| {
                thread::Builder::new().name(name.clone()).spawn_scoped(scope, || work(party))
            });
            for thread in threads.collect::<Vec<_>>() {
                thread.unwrap().join().unwrap_or_else(|panic| resume_unwind(panic));
            }
        });
    }

    pub fn work(&self) {
        self.each(Party::work);
    }

    /// Asserts a row of the fault table, given its outcome without a ledger.
    pub fn expect(&self, outcome: Outcome) {
        self.expect_of(&SEQUENCES, outcome);
    }

    /// The same, for a fault that leaves the other sequences alone.
    pub fn expect_of(&self, sequences: &[&str], outcome: Outcome) {
        self.each(|party| {
            party.expect(match party.remedy {
                _ if !sequences.contains(&&*party.definition.name) => Outcome::CarriesOn,
                Remedy::Ledger(_) if outcome != Outcome::CarriesOn => Outcome::Resumes,
                _ => outcome,
            });
        });
        self.each(Party::lease_everywhere);
    }
}

/// A sequence of fiscal quarters whose numbers are taken for an earlier one. With a ledger it is
/// scrambled. Half of the parties have one, which keeps the table quick.
fn backdated(remedy: &Remedy, clients: Clients) -> Option<Definition> {
    let with = |format| {
        Definition::new(DATED).format(format).timezone("UTC").year_starts("04-06").backdate("120d")
    };
    match (remedy, clients) {
        (Remedy::Ledger(_), Clients::Fresh) => {
            Some(with("{partition}-{FY}{Q}-{seq:14}{check}").partitioned().scrambled())
        }
        (Remedy::Hook, Clients::Living) | (Remedy::Recover, Clients::Fresh) => {
            Some(with("{partition}-{FY}{Q}-{seq:10:base32}").partitioned().strict())
        }
        _ => None,
    }
}
