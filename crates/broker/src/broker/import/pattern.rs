//! Reading all Redis keys that match a pattern such as `invoice:{partition}:{yyyy}`.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Import, Series, foreign::counter_at};
use crate::{
    Broker, Definition, PartitionName, Period, Rules, Unit,
    error::{Error, Result, invalid},
    format::Format,
    record::Record,
    store::{CounterId, redis::Router},
};

/// How many keys are read at once.
const KEYS_AT_ONCE: usize = 256;

/// Any other name is a key, whose braces are those of a Cluster hash tag.
pub(super) fn is_pattern(name: &str) -> bool {
    name.contains("{partition}") || name.contains("{yy")
}

/// The keys that match `pattern`, as counters of the sequence `name` in `target`.
pub(super) async fn read(
    import: &Import,
    router: &Router,
    (pattern, name): (&str, &str),
    target: &Broker,
) -> Result<Series> {
    if pattern == name {
        invalid!("name the sequence that continues these keys, as in '{pattern}'=NAME");
    }
    // With one digit after it, a key reads like a number.
    let format =
        Format::get(&format!("{pattern}{{seq:1}}"), Default::default()).map_err(|error| {
            Error::Invalid(format!(
                "a pattern is written like a format without its {{seq}}, and {error}"
            ))
        })?;
    let (rules, open) = rules_for(format, name, target).await?;
    if rules.definition().scrambled || !format.has_nested_dates() {
        invalid!(
            "keys can hold only years, months, days and times, and continue no scrambled sequence"
        );
    }
    if format.printed == Unit::Year && rules.definition().year_starts.is_some() {
        invalid!(
            "the years of \"{name}\" do not begin in January, so a year in a key could be either \
             of two; write the present one into the pattern as the keys have it"
        );
    }
    let (is_new, (first_open, present)) = (open.is_none(), open.unwrap_or_default());

    if router.is_one_node_of_many().await? {
        invalid!("that server has only some keys of its cluster; use a redis+cluster:// URL");
    }
    let literal = pattern.split(['{', '}', '*', '?', '[', '\\']).next().unwrap_or_default();
    let mut matches = Vec::new();
    for key in router.keys_like(&format!("{literal}*")).await? {
        let text = format!("{key}0");
        let Ok(fields) = format.read(&text, 1) else {
            if format.read(&format!("{}0", zero_padded(&key)), 1).is_ok() {
                invalid!(
                    "the key {key:?} matches but for a leading zero; write the present date into \
                     the pattern as the keys have it"
                );
            }
            continue;
        };
        let (partition, mut printed) = (fields.partition, Vec::new());
        // Unlike a number, a key in another letter case is another key.
        format.render(&mut printed, &PartitionName::new(partition), fields.date, 0);
        if printed != text.as_bytes() {
            continue;
        }
        let at_key = |error| Error::Invalid(format!("cannot import the key {key:?}: {error}"));
        rules.check_partition(partition).map_err(at_key)?;
        let partition = partition.map(|partition| rules.partition_key(partition).into());
        let id = CounterId { partition, ..CounterId::of(name) };
        let periods = periods_of(fields.date, &rules, (first_open, present));
        matches.push((key, (id, periods)));
    }
    if matches.is_empty() {
        return Err(import.absent(pattern));
    }

    let values = stream::iter(matches).map(|(key, id)| async move {
        Ok::<_, Error>((id, counter_at(router, &key).await?.unwrap_or(0), key))
    });
    let mut counters = BTreeMap::new();
    let values: Vec<_> = values.buffered(KEYS_AT_ONCE).try_collect().await?;
    let each_period = values.iter().flat_map(|((id, periods), value, key)| {
        periods.iter().map(move |&period| (CounterId { period, ..id.clone() }, *value, key))
    });
    for (id, value, key) in each_period {
        let limit = rules.limit(id.period);
        if value > limit && id.period >= present {
            invalid!("the key {key:?} is at {value}, above the last serial of \"{name}\", {limit}");
        }
        if is_new && counters.contains_key(&id) {
            invalid!(
                "the key {key:?} differs from another only in its spelling; create \"{name}\" \
                 first, with exact partitions if those are different tenants"
            );
        }
        let highest = counters.entry(id).or_insert(0);
        *highest = value.max(*highest);
    }
    Ok(Series { record: Record::new(rules.definition().clone()), counters, source: None })
}

/// The sequence that continues the keys, and its first open and its present period if it exists.
async fn rules_for(
    format: &Format,
    name: &str,
    target: &Broker,
) -> Result<(Rules, Option<(Period, Period)>)> {
    crate::check_name(name)?;
    let here = match target.is_set_up().await? {
        true => target.peek(&CounterId::of(name)).await?,
        false => None,
    };
    if let Some(view) = here.filter(|view| view.record.is_in_service()) {
        let open = (view.first_open(), view.current_period());
        return Ok((view.rules, Some(open)));
    }
    if format.printed != Unit::Never {
        invalid!(
            "these keys hold dates, so create \"{name}\" first, with its format and time zone"
        );
    }
    Ok((Rules::new(&Definition::new(name).partitioned().fold_partitions(true))?, None))
}

/// The periods whose counters continue a key of this date. A key that lasts longer than a period
/// may have been counted up in each that is open.
fn periods_of(date: Period, rules: &Rules, (first, present): (Period, Period)) -> Vec<Period> {
    let overlaps = |period: &Period| {
        let ends = [period.first(Unit::Second), rules.last_date(*period)];
        ends.iter().any(|end| end.within(date.unit()) == date)
    };
    let mut periods = Vec::new();
    if date.unit() < rules.reset() {
        periods.extend(rules.periods(first, present).filter(overlaps));
    }
    if periods.is_empty() {
        periods.push(rules.cycle().of(date.first(Unit::Second)));
    }
    periods
}

/// `key` with a zero before each digit that stands alone.
fn zero_padded(key: &str) -> String {
    let runs = key.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let zero = |run: &[u8]| matches!(run, [b'0'..=b'9']).then_some(&b'0');
    let padded: Vec<u8> = runs.flat_map(|run| zero(run).into_iter().chain(run)).copied().collect();
    String::from_utf8_lossy(&padded).into_owned()
}
