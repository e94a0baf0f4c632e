//! The ways out that errors name. The broker says which one applies. An [`Advisor`] puts it into
//! words, since only the layers above know the commands and their options.

use crate::{Broker, Definition};

/// Words an [`Advice`] for the user of this broker.
pub type Advisor = fn(&Advice<'_>, &Broker) -> String;

/// What the user can do about an error.
#[derive(Debug)]
pub enum Advice<'a> {
    /// Not a way out: this definition as the user would write it.
    Describe(&'a Definition),
    /// Give a floor for this counter.
    GiveFloor {
        /// Its sequence.
        definition: &'a Definition,
        /// Its partition.
        partition: Option<&'a str>,
        /// Whether there is no record, so that the sequence may simply be new.
        may_be_new: bool,
    },
    /// Have floors found automatically. On a lone Redis, a ledger would do that too.
    Automate {
        /// Whether the store is a lone Redis.
        can_add_ledger: bool,
    },
    /// Pass the ledger that the store has.
    PassLedger,
    /// Pass the right ledger, or rebuild this one from Redis.
    UseOtherLedger,
    /// Use the ledger as the store, or else any SQL database.
    UseSqlStore,
    /// Set the store or the ledger up, or else find the right one.
    SetUp,
    /// Say whether the ledger has moved, or is a copy.
    ExplainCopy,
    /// Lease a strict sequence only through Redis, or say that Redis is out of use.
    GoThroughRedis(&'a str),
    /// Say how this sequence was defined.
    GiveDefinition(&'a str),
    /// Recover this sequence before importing it, or vouch that the store has lost no name.
    RecoverBeforeImport(&'a str),
    /// Give the highest position in use of this sequence, whose IDs are positions in a list.
    GivePosition(&'a str),
    /// Say which partitions a floor is for.
    NamePartitions(&'a str),
    /// Give all numbers of this sequence that are in use, not only the highest.
    GiveAllNumbers(&'a str),
}

/// The advisor of a broker that was given none.
pub(crate) fn unworded(advice: &Advice<'_>, _: &Broker) -> String {
    format!("{advice:?}")
}
