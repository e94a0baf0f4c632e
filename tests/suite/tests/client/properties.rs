//! Over random definitions and alterations: no text has two meanings, and `parse` finds the one.

use std::collections::HashMap;

use idlease_client::{
    Alteration, Client, Definition, Unit,
    jiff::{SignedDuration, Timestamp},
};
use idlease_suite::block_on;

const DATES: [&str; 24] = [
    "{yyyy}",
    "{yy}",
    "{yyyyMM}",
    "{yyyy-MM-dd}",
    "{MM}",
    "{dd}",
    "{HH}",
    "{mmss}",
    "{FY}",
    "{FY2}",
    "{FYE}",
    "{FYE2}",
    "{Q}",
    "{FY2}{Q}",
    "{GGGG}",
    "{GG}{ww}",
    "{ww}",
    "{MMM}",
    "{yy}{MMM:upper}",
    "{DDD}",
    "{yy}{DDD}",
    "{FY}{MM}",
    "{GGGG}{MMdd}",
    "{yyyy}{ww}",
];
const TEXTS: [&str; 8] = ["{partition}", "-", "-", "1", "0", "é", "{{", "A1"];
const SERIALS: [&str; 12] = [
    "{seq}",
    "{seq:2}",
    "{seq:3}",
    "{seq:hex}",
    "{seq:2:hex}",
    "{seq:2:base32}",
    "{seq:base36}",
    "{seq:2:base62}",
    "{seq:2}{check}",
    "{seq}{check:luhn}",
    "{seq:6}",
    "{seq:4:base32}",
];
const ZONES: [&str; 5] =
    ["UTC", "Europe/Berlin", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu"];
const YEAR_STARTS: [&str; 7] = ["01-01", "04-01", "04-06", "01-02", "12-31", "02-28", "08-31"];
const RESETS: [Unit; 6] =
    [Unit::Never, Unit::Year, Unit::Quarter, Unit::Month, Unit::Week, Unit::Day];

/// A format, and whether it prints a date.
fn format(random: &mut fastrand::Rng) -> (String, bool) {
    let mut pieces: Vec<_> = (0..random.usize(..5))
        .map(|_| if random.bool() { random.choice(DATES) } else { random.choice(TEXTS) }.unwrap())
        .collect();
    let is_dated = pieces.iter().any(|piece| DATES.contains(piece));
    pieces.insert(random.usize(..=pieces.len()), random.choice(SERIALS).unwrap());
    (pieces.concat(), is_dated)
}

fn definition(random: &mut fastrand::Rng) -> Definition {
    let (format, is_dated) = format(random);
    let mut definition = Definition::new("n").format(format).start(0);
    if is_dated {
        definition = definition.timezone(random.choice(ZONES).unwrap());
        definition = definition.year_starts(random.choice(YEAR_STARTS).unwrap());
        definition.reset = random.choice(RESETS).filter(|_| random.bool());
    }
    definition.scrambled =
        random.u8(..3) == 0 && definition.format.as_ref().unwrap().contains(":6");
    definition
}

/// Moments that are likely to print alike: around each turn of a year, and a year apart.
fn moments(definition: &Definition) -> Vec<Timestamp> {
    let days = ["01-01", "01-11", "11-01", definition.year_starts.as_deref().unwrap_or("07-01")];
    let turns = (2025..2029).flat_map(|year| days.map(|day| format!("{year}-{day}T01:01:01Z")));
    let around = |turn: String| {
        let turn: Timestamp = turn.parse().unwrap();
        [-72, -24, 0, 10, 72].map(|hours| turn + SignedDuration::from_hours(hours))
    };
    turns.flat_map(around).collect()
}

/// Returns how many different texts there were.
fn check(stored: &Definition, earlier: &[Definition]) -> usize {
    let partitions = ["a", "a1", "1", "a-1"].map(|each| stored.partitioned.then_some(each));
    let mut printed = HashMap::new();
    let cases = moments(stored).into_iter().zip(partitions.into_iter().cycle().skip(1));
    let first = moments(stored)[0];
    for (time, partition) in cases.chain(partitions.map(|partition| (first, partition))) {
        // Without periods, a client may go on printing an earlier format for a moment.
        for (by, serial) in
            earlier.iter().chain([stored]).flat_map(|by| [0, 1, 11].map(|s| (by, s)))
        {
            let number = by.render(time, partition, serial).unwrap();
            if by != stored && number.period().is_some() {
                continue;
            }
            let meaning = (partition, number.period(), serial);
            let known = *printed.entry(number.to_string()).or_insert(meaning);
            assert_eq!(known, meaning, "{number} of {stored:?}");
            let read = stored
                .parse(&format!(" {number}\r\n"))
                .unwrap_or_else(|e| panic!("{e}: {stored:?}"));
            assert_eq!((read.partition(), read.period(), read.serial()), meaning, "{stored:?}");
        }
    }
    printed.len()
}

#[test]
fn an_accepted_definition_never_collides_and_parses_back_across_alterations() {
    let count = std::env::var("IDLEASE_DEFINITIONS").map_or(150, |count| count.parse().unwrap());
    let (mut accepted, mut altered, mut refused) = (0, 0, 0);
    for seed in 0..count {
        let (random, client) = (&mut fastrand::Rng::with_seed(seed), Client::in_memory());
        client.memory().set_time("2025-12-30T12:00:00Z".parse().unwrap());
        if block_on(client.create_new(definition(random))).is_err() {
            continue;
        }
        let (mut stored, mut earlier) = (block_on(client.definition("n")).unwrap(), Vec::new());
        accepted += usize::from(check(&stored, &earlier) >= 3);
        for year in 2026..2029 {
            let (zone, own) =
                (random.choice(ZONES).unwrap().to_owned(), stored.format.clone().unwrap());
            let alteration = match random.u8(..5) {
                0 => Alteration::Timezone(zone),
                1 => Alteration::FormatAndTimezone(format(random).0, zone),
                2 => Alteration::Width(random.u8(3..8)),
                // These are the ones that come close to what was printed.
                3 => Alteration::Format(own.replacen(['1', '-'], "", 1).replace("seq:2", "seq:3")),
                _ => Alteration::Format(format!(
                    "{}{own}",
                    random.choice(["1", "2", "{yy}"]).unwrap()
                )),
            };
            let is_in_place = matches!(alteration, Alteration::Width(_));
            match block_on(client.alter("n", alteration)) {
                Ok(new) if is_in_place => stored = new,
                Ok(new) => earlier.push(std::mem::replace(&mut stored, new)),
                Err(error) => refused += usize::from(error.code() == "conflict"),
            }
            client.memory().set_time(format!("{year}-12-30T12:00:00Z").parse().unwrap());
        }
        altered += usize::from(!earlier.is_empty() && check(&stored, &earlier) >= 3);
    }
    assert!(accepted > 50 && altered > 30 && refused > 3, "{accepted}, {altered}, {refused}");
}
