//! One fuzzer for five parsers. `IDLEASE_FUZZ` picks which.

#![no_main]

mod resp;

use std::sync::{Arc, LazyLock};

use idlease_broker::{
    Alteration, Broker, Counter, Definition, Floor, Want,
    jiff::Timestamp,
    parse_date,
    store::{Address, Cell, CounterId, Guard, MemoryStore, Record, redact},
};

static PARSER: LazyLock<fn(&str)> =
    LazyLock::new(|| match std::env::var("IDLEASE_FUZZ").as_deref() {
        Ok("formats") => format,
        Ok("numbers") => number,
        Ok("urls") => url,
        Ok("records") => record,
        Ok("resp") => resp::connection,
        _ => panic!("set IDLEASE_FUZZ to formats, numbers, urls, records or resp"),
    });

libfuzzer_sys::fuzz_target!(|text: &str| PARSER(text));

fn definition(format: &str, is_dated: bool) -> Definition {
    let mut definition = Definition::new("n").format(format);
    definition.timezone = is_dated.then(|| "Europe/Berlin".to_owned());
    definition.year_starts = (is_dated && format.contains("FY")).then(|| "04-06".to_owned());
    definition
}

/// Whatever an accepted format prints is read back as the same number.
fn format(text: &str) {
    let _ = (parse_date(text), definition("{FY}{seq}", true).year_starts(text).parse("20231"));
    let _ = definition("{yyyy}{seq}", true).backdate(text).parse("20231");
    let time = Timestamp::from_second(1_700_000_000).unwrap();
    for (is_dated, partition) in
        [(false, None), (true, None), (false, Some("1-1")), (true, Some("é1"))]
    {
        let definition = definition(text, is_dated);
        if let Ok(number) = definition.render(time, partition, 7) {
            assert_eq!(definition.parse(&number.to_string()), Ok(number));
        }
    }
}

/// Whatever is accepted as a number prints as the same text, but for how people type it.
fn number(text: &str) {
    let plainly = |text: &str| text.to_ascii_uppercase().replace('O', "0").replace(['I', 'L'], "1");
    for format in [
        "OP2_{yyyyMM}_{seq:7}",
        "{partition}é{yyMMddHHmmss}{seq}",
        "{seq:2}{yyyy}{partition}{yy}",
        "{FY}-{FYE2}{Q}/{seq:3}{check}",
        "{GGGG}{ww}-{seq:base32}-{partition}",
        "{yyyy}{DDD}{MMM}{seq:base62}",
        "{seq}{check:luhn}-{partition}{yy}{MMM:upper}",
    ] {
        if let Ok(number) = definition(format, true).parse(text) {
            assert_eq!(plainly(&number.to_string()), plainly(text.trim()));
        }
    }
}

/// No URL panics, and its password is never shown.
fn url(text: &str) {
    const PASSWORD: &str = "\u{1F511}";
    let _ = (Address::open(text, "p"), redact(text));
    let Some((before, after)) = text.split_once('|').filter(|_| !text.contains(PASSWORD)) else {
        return;
    };
    for scheme in ["redis", "redis+sentinel", "redis+cluster", "postgres", "mysql"] {
        let url = format!("{scheme}://user:{before}{PASSWORD}{after}@host/0");
        let error = Address::open(&url, "p").err().map(|error| error.to_string());
        for shown in [redact(&url), error.unwrap_or_default()] {
            assert!(!shown.contains(PASSWORD) && !shown.contains("%F0%9F%94%91"), "{shown}");
        }
    }
}

/// A record, a guard and a value, one a line: whatever is stored, no call panics or hangs.
fn record(text: &str) {
    let mut lines = text.lines();
    let Some(Ok(record)) = lines.next().map(|line| Record::decode("n", line)) else { return };
    let guard = lines.next().and_then(|line| Guard::decode("n", line).ok());
    let value = lines.next().and_then(|line| line.parse().ok());
    let store = Arc::new(MemoryStore::default());
    store.contents().now = 1_700_000_000_000;
    store.contents().records.insert("n".to_owned(), record);
    store.contents().cells.insert(CounterId::of("n"), Cell { value, guard });

    let broker = Broker::with_stores(store.clone(), None);
    let calls = async {
        let _ = broker.show("n", None).await;
        if let Ok(known) = broker.open("n").await {
            let counter = Counter::new(&known, None, known.rules().period(1_700_000_000_000));
            let _ = broker.lease(&counter, Want::exactly(3)).await;
        }
        let _ = broker.peek_next("n", None).await;
        let format = Alteration::Format("{yyyy}{DDD}-{seq:5:hex}".to_owned());
        for alteration in [Alteration::Width(9), Alteration::Max(500), format] {
            let _ = broker.alter("n", alteration).await;
        }
        let _ = broker
            .recover(idlease_broker::Recovery::above(Definition::new("n"), Floor::serial(5)))
            .await;
        let _ = broker.delete("n").await;
        let _ = broker.create_new(&Definition::new("n")).await;
    };
    // The model's clock stands still, so a wait for reports would never end by itself.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let _ = runtime
        .unwrap()
        .block_on(async { tokio::time::timeout(std::time::Duration::from_secs(10), calls).await });
}
