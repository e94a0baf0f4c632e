//! What a user gives to a recovery, and what it answers.

use std::{fmt, io::BufRead};

use serde::Serialize;

use crate::{Definition, Floor, Period};

/// What the user knows to be in use of one sequence.
///
/// Only the name of the definition matters, unless the record is lost and no running client has
/// it. Then it must be given in full; for a sequence without options, say `.start(1)`.
#[must_use]
pub struct Recovery {
    pub(crate) definition: Definition,
    pub(crate) evidence: Evidence,
    pub(crate) partition: Option<String>,
    pub(crate) is_for_all: bool,
    pub(crate) is_dry_run: bool,
}

pub(crate) enum Evidence {
    Highest(Floor),
    /// The lines, and whether they can be read in a moment.
    All(Box<dyn BufRead + Send>, bool),
}

impl Recovery {
    /// From the highest ID or number in use.
    pub fn above(definition: Definition, floor: impl Into<Floor>) -> Recovery {
        let evidence = Evidence::Highest(floor.into());
        Recovery { definition, evidence, partition: None, is_for_all: false, is_dry_run: false }
    }

    /// From every ID or number in use, one a line and in any order. Where the format does not
    /// print the partition, that and a tab come first.
    pub fn in_use(definition: Definition, lines: impl BufRead + Send + 'static) -> Recovery {
        Recovery {
            evidence: Evidence::All(Box::new(lines), false),
            ..Recovery::above(definition, 0)
        }
    }

    /// [`Recovery::in_use`] for lines that are in memory.
    pub fn listed(definition: Definition, lines: impl Into<String>) -> Recovery {
        let lines = lines.into();
        let is_short = lines.len() < 1 << 16;
        let evidence = Evidence::All(Box::new(std::io::Cursor::new(lines)), is_short);
        Recovery { evidence, ..Recovery::above(definition, 0) }
    }

    /// Says that the highest ID or number is that of one partition.
    pub fn partition(self, partition: impl Into<String>) -> Recovery {
        Recovery { partition: Some(partition.into()), ..self }
    }

    /// Says that no partition has used a higher serial. Each of them skips to it.
    pub fn all_partitions(self) -> Recovery {
        Recovery { is_for_all: true, ..self }
    }

    /// Only says what would happen.
    pub fn dry_run(self) -> Recovery {
        Recovery { is_dry_run: true, ..self }
    }

    /// The definition that was given.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }
}

impl fmt::Debug for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recovery").field("sequence", &self.definition.name).finish_non_exhaustive()
    }
}

/// What a recovery did, or would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Recovered {
    /// Whether no record was left, so that the sequence was made anew from the definition.
    pub is_remade: bool,
    /// Each floor.
    pub floors: Vec<CounterFloor>,
    /// The one partition that was vouched for, unless all were.
    pub only_partition: Option<String>,
    /// Whether a floor lay above a counter that seemed sound. Unless that was meant as a jump,
    /// the store has gone back, with all its sequences.
    pub was_behind: bool,
    /// Whether every other counter of the store was stopped for that reason.
    pub stopped_store: bool,
}

/// The floor of one counter, or of one period of all partitions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CounterFloor {
    /// The partition, if it is for one.
    pub partition: Option<String>,
    /// The period, if the serial restarts.
    #[serde(serialize_with = "crate::exact::optional")]
    pub period: Option<Period>,
    /// The highest ID or serial in use.
    #[serde(serialize_with = "crate::exact::serialize")]
    pub above: i64,
    /// The highest that the store knew of before.
    #[serde(serialize_with = "crate::exact::optional")]
    pub counter: Option<i64>,
}
