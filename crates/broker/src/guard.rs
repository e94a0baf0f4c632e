//! The guard that is stored beside each counter.

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    token::{FloorEpoch, PrimaryEpoch, Revision, RunId},
};

/// Says how far a counter may be leased. Its record's version covers its format.
///
/// `lease.lua` and `Borrowed::advance` match its text, so the fields must keep their order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guard {
    /// New with every write of the guard. A lease writes it only to make the counter, to put a
    /// grant in force, or to raise a ceiling.
    pub revision: Revision,
    /// The counter's present run. Leases and grants depend on it.
    #[serde(rename = "token")]
    pub run: RunId,
    /// No lease may take the counter above this.
    pub ceiling: i64,
    /// The record's epochs when this run began. The counter is sound only while they still hold.
    /// In Redis with a ledger only the primary epoch must, and the floor epoch is the last grant's.
    #[serde(rename = "era")]
    pub(crate) floor_epoch: FloorEpoch,
    #[serde(rename = "life")]
    pub(crate) primary_epoch: PrimaryEpoch,
    /// The counter's value when this run began.
    pub(crate) base: i64,
    /// The highest ceiling known of any run. IDs up to it may be in use, whatever the counter says.
    #[serde(rename = "promised")]
    pub(crate) high_water: i64,
    /// In a ledger: the last range that Redis was given.
    pub(crate) grant: Option<Grant>,
    /// A floor for this counter alone. It needs format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) floor: Option<i64>,
    /// The value at which the partition was deleted. It is listed again once it is above that.
    /// It needs format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deleted_at: Option<i64>,
}

/// The range above `after`, up to `through`, which only the run `owner` in Redis may lease out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    pub owner: RunId,
    pub after: i64,
    pub through: i64,
}

impl Guard {
    /// The guard as stored.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a guard has only string keys")
    }

    /// Reads a stored guard.
    pub fn decode(name: &str, text: &str) -> Result<Guard> {
        serde_json::from_str(text)
            .map_err(|error| Error::Unreadable(format!("a counter of \"{name}\": {error}")))
    }

    /// In Redis with a ledger: whether the present run has been given a grant.
    pub(crate) fn has_grant(&self) -> bool {
        self.ceiling > self.base
    }
}
