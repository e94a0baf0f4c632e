//! `idlease init` and `idlease recover`.

use std::{
    io::{BufReader, Write},
    path::PathBuf,
};

use clap::{ArgGroup, Args};
use idlease_client::{Client, POOL_PREFIX, Recovered, Recovery, StoreReport};

use crate::{failure::Failure, input, report, sequences::DefinitionOptions, store::StoreArgs};

const EXAMPLES: &str = "\
Examples:
  psql -Atc 'SELECT number FROM invoices' | idlease recover invoice --from -
  idlease recover orders --above 8123456
  idlease recover --restored";

#[derive(Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("evidence").required(true)))]
pub struct Recover {
    /// The sequence's name
    #[arg(required_unless_present_any = ["restored", "nothing_lost"])]
    name: Option<String>,

    /// Every ID or number in use, one a line, after PARTITION and a tab if the format does not
    /// print that; - for stdin
    #[arg(long, value_name = "FILE", group = "evidence")]
    from: Option<PathBuf>,

    /// The highest ID or printed number in use, or 0 if none is
    #[arg(long, value_name = "ID", allow_hyphen_values = true, group = "evidence")]
    above: Option<String>,

    /// The partition that --above is for [default: the one that it prints]
    #[arg(long, conflicts_with_all = ["from", "all_partitions"])]
    partition: Option<String>,

    /// Let every partition skip to the serial of --above
    #[arg(long, conflicts_with = "from")]
    all_partitions: bool,

    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// The store or the ledger went back, or was lost: stop every sequence until it has a floor
    #[arg(long, group = "evidence", conflicts_with_all = OF_ONE_SEQUENCE)]
    restored: bool,

    /// A restart, promotion, upgrade or move lost no write: resume every sequence that it stopped
    #[arg(long, group = "evidence", conflicts_with_all = OF_ONE_SEQUENCE)]
    nothing_lost: bool,

    #[command(flatten)]
    style: report::Style,

    #[command(flatten)]
    options: DefinitionOptions,
}

const OF_ONE_SEQUENCE: [&str; 5] =
    ["name", "partition", "all_partitions", "dry_run", "DefinitionOptions"];

impl Recover {
    pub async fn run(self, store: &StoreArgs, out: &mut impl Write) -> Result<(), Failure> {
        let Some(name) = self.name.clone() else {
            let report = store.with_broker(async |broker| match self.restored {
                true => broker.recover_restored().await,
                false => broker.recover_nothing_lost().await,
            })?;
            if report.is_made && !self.style.json {
                writeln!(out, "Nothing was there, so it was set up anew.")?;
            }
            return store_report(out, &self.style, &report);
        };
        store.with(async |client| self.one(name, client, out).await).await
    }

    async fn one(self, name: String, client: &Client, out: &mut impl Write) -> Result<(), Failure> {
        let definition = self.options.named(&name);
        let mut recovery = match &self.from {
            Some(path) => Recovery::in_use(definition, BufReader::new(input::open(path)?.0)),
            None => Recovery::above(definition, self.above),
        };
        recovery = self.partition.iter().fold(recovery, Recovery::partition);
        recovery = if self.all_partitions { recovery.all_partitions() } else { recovery };
        recovery = if self.dry_run { recovery.dry_run() } else { recovery };
        let recovered = client.recover_with(recovery).await?;
        if self.dry_run {
            return match self.style.json {
                true => Ok(report::json(out, &recovered)?),
                false => dry_run(out, &name, &recovered),
            };
        }

        if let Some(warning) = warning(&recovered, "were") {
            eprintln!("idlease: {warning}");
        }
        if recovered.is_remade && !self.style.json {
            let options = idlease_client::options_of(&client.definition(&name).await?);
            writeln!(out, "no record of \"{name}\" was left; made it anew as `{name}{options}`")?;
        }
        let status = client.show(&name, recovered.only_partition.as_deref()).await?;
        Ok(self.style.status(out, client.store_url(), &status)?)
    }
}

fn warning(recovered: &Recovered, were: &str) -> Option<String> {
    let sign = "the floor lies above a counter that seemed sound";
    match (recovered.stopped_store, recovered.was_behind) {
        (true, _) => Some(format!(
            "{sign}, as after a restore, so all other partitions and sequences {were} stopped. Give \
             each its floor with `recover NAME --from FILE`. If you meant only to move one partition \
             on, `recover --nothing-lost` resumes them; next time, name it with --partition"
        )),
        (false, true) => Some(format!(
            "{sign}. If the store was restored, its other counters are behind too: run `recover \
             --restored` now"
        )),
        (false, false) => None,
    }
}

fn dry_run(out: &mut impl Write, name: &str, recovered: &Recovered) -> Result<(), Failure> {
    if recovered.is_remade {
        writeln!(out, "would make \"{name}\" anew, unless a running client has its record")?;
    }
    for floor in &recovered.floors {
        let partition = floor.partition.as_ref().map(|partition| format!(" {partition:?}"));
        let period = floor.period.map(|period| format!(" in {period}"));
        let (partition, period) = (partition.unwrap_or_default(), period.unwrap_or_default());
        let counter = floor.counter.map_or("none".to_owned(), |value| value.to_string());
        writeln!(
            out,
            "would keep {name}{partition}{period} above {}; the store knows of {counter}",
            floor.above
        )?;
    }
    match &recovered.only_partition {
        Some(partition) => writeln!(out, "would vouch for no partition but {partition:?}")?,
        None => writeln!(out, "would vouch that {name} has used nothing else in this period")?,
    }
    Ok(warning(recovered, "would be").map_or(Ok(()), |warning| writeln!(out, "{warning}"))?)
}

pub fn init(store: &StoreArgs, style: &report::Style, out: &mut impl Write) -> Result<(), Failure> {
    let (report, place) = store.with_broker(async |broker| {
        Ok((broker.init().await?, broker.ledger().unwrap_or(broker.store()).url().to_owned()))
    })?;
    if !style.json {
        writeln!(
            out,
            "{place} {}",
            if report.is_made { "is set up" } else { "needed no setting up" }
        )?;
    }
    store_report(out, style, &report)
}

fn store_report(
    out: &mut impl Write,
    style: &report::Style,
    report: &StoreReport,
) -> Result<(), Failure> {
    if style.json {
        return Ok(report::json(out, report)?);
    }
    if report.taken_over > 0 {
        writeln!(
            out,
            "rebuilt {} sequences of another ledger from Redis; never use that one again",
            report.taken_over
        )?;
    }
    report.running.iter().try_for_each(|name| writeln!(out, "{name}: running"))?;
    report.stopped.iter().try_for_each(|name| writeln!(out, "{name}: needs a floor"))?;
    if !report.stopped.is_empty() {
        writeln!(out, "Give each its floor with `idlease recover NAME --from FILE`.")?;
    }
    if report.stopped.iter().any(|name| name.starts_with(POOL_PREFIX)) {
        writeln!(out, "A pool takes --above POSITION instead, counting its codes from 1.")?;
    }
    for prefix in &report.other_prefixes {
        writeln!(
            out,
            "Not stopped: if this database went back, run this with --prefix {prefix} too."
        )?;
    }
    if report.may_lack_names {
        writeln!(
            out,
            "Recover any that is missing here too. Then `idlease recover --nothing-lost` lets new ones be ensured."
        )?;
    }
    Ok(())
}
