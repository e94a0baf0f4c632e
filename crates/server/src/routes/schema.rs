//! Definitions and statuses as the API spells them.

use idlease_client::{self as client, Error};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// Describes the `{name}` of a path, which [`crate::extract::Name`] reads.
#[derive(IntoParams)]
#[into_params(names("name"), parameter_in = Path)]
#[expect(dead_code, reason = "only its description is used")]
pub(super) struct InPath(
    /// Letters, digits and `_ - . :`, up to 128 bytes.
    #[param(min_length = 1, max_length = 128, example = "orders")]
    String,
);

/// What a sequence is. Only the name is required.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Definition {
    /// Letters, digits and `_ - . :`, up to 128 bytes.
    #[schema(min_length = 1, max_length = 128, example = "orders")]
    pub name: String,
    /// The first ID, or the first serial of each period; 1 by default.
    #[schema(pattern = "^[0-9]{1,19}$")]
    start: Option<String>,
    /// The largest ID or serial; 2^63-1 by default.
    #[schema(pattern = "^[0-9]{1,19}$")]
    max: Option<String>,
    /// How numbers are printed, such as `OP2_{yyyyMM}_{seq:7}`.
    format: Option<String>,
    /// The IANA zone of a dated format.
    timezone: Option<String>,
    /// When the serial restarts, if not with the finest unit printed.
    #[schema(pattern = "^(never|year|quarter|month|week|day|hour|minute|second)$")]
    reset: Option<String>,
    /// The day on which years and their quarters begin, such as `04-01`.
    #[serde(skip_serializing_if = "Option::is_none")]
    year_starts: Option<String>,
    /// How long a period stays open for a document's date after it ends, such as `45d`.
    #[serde(skip_serializing_if = "Option::is_none")]
    backdate: Option<String>,
    /// Whether serials are printed in an order that looks random.
    #[serde(skip_serializing_if = "Option::is_none")]
    scrambled: Option<bool>,
    /// Whether each use names a partition.
    partitioned: Option<bool>,
    /// Whether partitions are kept apart that differ only in letter case or Unicode form.
    #[serde(skip_serializing_if = "Option::is_none")]
    exact_partitions: Option<bool>,
    /// Whether IDs rise across all servers, at a round trip for each request.
    strict: Option<bool>,
    /// The distance between IDs; 1 by default.
    #[schema(minimum = 1, maximum = 1024)]
    stride: Option<i64>,
    /// What every ID leaves when divided by the stride.
    #[schema(minimum = 0, maximum = 1023)]
    offset: Option<i64>,
    /// On creation only: the highest ID or printed number of a series that this one continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    above: Option<String>,
}

/// Reads a 64-bit value, which the API gives as a string.
pub(super) fn integer(field: &str, text: Option<String>) -> Result<Option<i64>, Error> {
    let Some(text) = text else { return Ok(None) };
    let is_plain = text.len() <= 19 && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain).map(Some).ok_or_else(|| {
        Error::Invalid(format!("the {field} must be digits, from 0 to {}", i64::MAX))
    })
}

impl TryFrom<Definition> for client::Definition {
    type Error = Error;

    fn try_from(given: Definition) -> Result<client::Definition, Error> {
        let mut definition = client::Definition::new(given.name)
            .stride(given.stride.unwrap_or(1), given.offset.unwrap_or(0));
        definition.start = integer("start", given.start)?.unwrap_or(definition.start);
        definition.max = integer("max", given.max)?.unwrap_or(definition.max);
        definition.reset = given.reset.map(|unit| unit.parse()).transpose()?;
        (definition.format, definition.timezone) = (given.format, given.timezone);
        (definition.year_starts, definition.backdate) = (given.year_starts, given.backdate);
        definition.scrambled = given.scrambled.unwrap_or(false);
        definition.partitioned = given.partitioned.unwrap_or(false);
        definition.strict = given.strict.unwrap_or(false);
        let folds = given.exact_partitions.map(|is_exact| !is_exact);
        let definition = folds.into_iter().fold(definition, client::Definition::fold_partitions);
        Ok(given.above.into_iter().fold(definition, client::Definition::above))
    }
}

impl From<client::Definition> for Definition {
    fn from(stored: client::Definition) -> Definition {
        Definition {
            exact_partitions: stored.folds_partitions().map(|folds| !folds),
            name: stored.name,
            start: Some(stored.start.to_string()),
            max: Some(stored.max.to_string()),
            format: stored.format,
            timezone: stored.timezone,
            reset: stored.reset.map(|unit| unit.to_string()),
            year_starts: stored.year_starts,
            backdate: stored.backdate,
            scrambled: stored.scrambled.then_some(true),
            partitioned: Some(stored.partitioned),
            strict: Some(stored.strict),
            stride: Some(stored.stride),
            offset: Some(stored.offset),
            above: None,
        }
    }
}

/// The state of a sequence's current counter.
#[derive(Serialize, ToSchema)]
pub(super) struct Status {
    definition: Definition,
    /// If an alteration has yet to take effect: the first period of this definition.
    #[serde(skip_serializing_if = "Option::is_none")]
    definition_begins: Option<String>,
    /// Whether a ledger stands behind the store.
    has_ledger: bool,
    /// The partition that was asked for, or else the fullest one.
    partition: Option<String>,
    /// How many partitions were used in this period, if none was asked for.
    partitions: Option<usize>,
    /// The period, if the serial restarts.
    period: Option<String>,
    /// The last value leased, if any was.
    counter: Option<String>,
    /// How far Redis may lease without a raise.
    ceiling: Option<String>,
    /// The last ID or serial of the period.
    max: String,
    /// How many IDs can still be leased.
    left: String,
    /// The share of the range or period that is used, from 0 to 1.
    used: f64,
    /// Why leasing has stopped until a floor arrives, if it has.
    needs_floor: Option<&'static str>,
}

impl From<client::Status> for Status {
    fn from(status: client::Status) -> Status {
        Status {
            definition: status.definition.into(),
            definition_begins: status.pending.map(|pending| pending.begins.to_string()),
            has_ledger: status.has_ledger,
            partition: status.partition,
            partitions: status.partitions,
            period: status.period.map(|period| period.to_string()),
            counter: status.counter.map(|counter| counter.to_string()),
            ceiling: status.ceiling.map(|ceiling| ceiling.to_string()),
            max: status.max.to_string(),
            left: status.left.to_string(),
            used: status.used,
            needs_floor: status.needs_floor.map(client::Cause::code),
        }
    }
}
