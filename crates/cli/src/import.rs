//! `idlease import`.

use std::{io::Write, time::Duration};

use clap::{Args, ValueEnum, value_parser};
use idlease_broker::{
    DEFAULT_PREFIX,
    import::{self, Action, System},
};
use idlease_client::{Error, POOL_PREFIX, options_of};

use crate::{failure::Failure, report, store::StoreArgs};

const EXAMPLES: &str = "\
Examples:
  idlease import leaf mysql://user@db/leaf --dry-run
  idlease import incr redis://old-host order:id=orders
  idlease import incr redis://old-host 'invoice:{partition}:{yyyy}'=invoice
  idlease --store redis://host --ledger postgres://db/app import idlease sqlite:idlease.db";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Source {
    /// The table leaf_alloc
    Leaf,
    /// The table tiny_id_info, with its delta and remainder
    Tinyid,
    /// CosId's Redis keys; name each as NAMESPACE.NAME
    Cosid,
    /// The Redis keys of RIdGenerator
    Redisson,
    /// Any Redis keys that are counted up with INCR; a name may hold {partition} and date fields
    Incr,
    /// Another idlease store, with its definitions and partitions
    Idlease,
}

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Import {
    /// The system that kept the counters
    source: Source,

    /// Its database or Redis, as a store URL
    url: String,

    /// Which counters, each as NAME or NAME=NEW_NAME [default: all of a table or store]
    #[arg(value_name = "NAME")]
    #[arg(required_if_eq_any = [("source", "cosid"), ("source", "redisson"), ("source", "incr")])]
    names: Vec<String>,

    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// How long the source must stand still
    #[arg(long, value_name = "SECONDS", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u64).range(..=86_400))]
    watch: u64,

    /// The ledger of the other idlease store
    #[arg(long, value_name = "URL")]
    from_ledger: Option<String>,

    /// The key prefix of the other idlease store [default: idlease]
    #[arg(long, value_name = "PREFIX")]
    from_prefix: Option<String>,

    #[command(flatten)]
    style: report::Style,
}

impl Import {
    pub fn run(self, store: &StoreArgs, out: &mut impl Write) -> Result<(), Failure> {
        let Import { source, url, names, dry_run, watch, from_ledger, from_prefix, style } = self;
        let system = match source {
            Source::Idlease => System::Idlease {
                ledger: from_ledger,
                prefix: from_prefix.unwrap_or_else(|| DEFAULT_PREFIX.to_owned()),
            },
            _ if from_ledger.is_some() || from_prefix.is_some() => {
                let misplaced = "--from-ledger and --from-prefix are for `import idlease`";
                return Err(Error::Invalid(misplaced.to_owned()).into());
            }
            Source::Leaf => System::Leaf,
            Source::Tinyid => System::TinyId,
            Source::Cosid => System::CosId,
            Source::Redisson | Source::Incr => System::Keys,
        };
        let import =
            import::Import { system, url, names, watch: Duration::from_secs(watch), dry_run };
        let (imported, store) = store.with_broker(async |broker| {
            Ok((broker.import(&import).await?, broker.store().url().to_owned()))
        })?;
        if style.json {
            return Ok(report::json(out, &imported)?);
        }

        for each in &imported {
            let (would, did) = match each.action {
                Action::Create => ("would create", "created"),
                Action::Raise => ("would raise", "raised"),
                Action::Keep => ("would keep", "kept"),
            };
            let (verb, definition) = (if dry_run { would } else { did }, &each.definition);
            let reached = each.above.map_or("unused".to_owned(), |above| format!("at {above}"));
            let reached = match each.partitions {
                0 => reached,
                1 => format!("one partition, {reached}"),
                count => format!("{count} partitions, the fullest {reached}"),
            };
            writeln!(
                out,
                "{verb} {}{}: {reached} in the source",
                definition.name,
                options_of(definition)
            )?;
            if each.has_gone_on {
                writeln!(
                    out,
                    "  it came to {store} before, and has since moved on or been deleted"
                )?;
            } else if let Some(pool) =
                definition.name.strip_prefix(POOL_PREFIX).filter(|_| each.has_manifest)
            {
                writeln!(
                    out,
                    "  its codes do not move; load them with `idlease pool load {pool} FILE`"
                )?;
            }
        }
        match source {
            _ if imported.is_empty() => writeln!(
                out,
                "The source has only deleted names. An import carries over what they have printed."
            )?,
            _ if dry_run || imported.iter().all(|each| each.has_gone_on) => {}
            Source::Idlease => {
                writeln!(out, "{store} continues them. The source refuses them from now on.")?
            }
            _ => writeln!(
                out,
                "{store} continues them. Retire the source: it would repeat these IDs."
            )?,
        }
        Ok(())
    }
}
