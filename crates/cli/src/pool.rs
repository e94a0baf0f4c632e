//! `idlease pool`.

use std::{
    io::{BufWriter, Write},
    path::PathBuf,
};

use clap::{Args, Subcommand};
use idlease_client::{Client, Error, Prefetch};
use idlease_pool::{Codes, Loaded, Origin, Pool};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    failure::Failure,
    input,
    report::{self, Style},
};

/// Codes that are read, and then printed, at a time.
const PAGE: usize = 50_000;

#[derive(Subcommand)]
pub enum Command {
    /// Append the codes of a file, or put back those that Redis has lost
    Load(Load),

    /// Print codes that no one has had, one a line
    Draw {
        name: String,
        /// How many; all of them, or none
        #[arg(short = 'n', long, default_value_t = 1, allow_negative_numbers = true)]
        count: usize,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },

    /// Print the codes, drawn or not, without drawing any; line N has position N
    Read {
        name: String,
        /// How many to leave out at the start
        #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
        skip: usize,
        /// The most to print [default: all]
        #[arg(short = 'n', long, allow_negative_numbers = true)]
        count: Option<usize>,
    },

    /// Show how many codes remain
    Show {
        name: String,
        #[command(flatten)]
        style: Style,
    },

    /// Delete a pool and its codes; its name cannot be used again
    Delete { name: String },
}

#[derive(Args)]
pub struct Load {
    name: String,

    /// One code a line, or a CSV; - for stdin
    file: PathBuf,

    /// The heading of the CSV column that holds the codes, or its number from 1
    #[arg(long, value_name = "HEADING")]
    column: Option<String>,

    /// Your word that the first and last lines are codes too, whatever they look like
    #[arg(long)]
    as_is: bool,

    /// Your word that no code was ever drawn from this pool; needed without a ledger
    #[arg(long)]
    new: bool,

    /// After a loss without a ledger: your word that these are the same codes in the same order,
    /// and that none above this position is in use
    #[arg(long, value_name = "POSITION", conflicts_with = "new", allow_negative_numbers = true)]
    above: Option<u32>,

    /// Print what was done as JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub async fn run(self, client: &Client, out: &mut impl Write) -> Result<(), Failure> {
        let (Command::Load(Load { name, .. })
        | Command::Draw { name, .. }
        | Command::Read { name, .. }
        | Command::Show { name, .. }
        | Command::Delete { name }) = &self;
        let pool = Pool::new(client, name).await?.with_prefetch(Prefetch::NONE);
        let out = &mut BufWriter::with_capacity(1 << 16, out);
        match self {
            Command::Load(load) => load.run(&pool, out).await?,
            Command::Draw { count, json, .. } => match pool.take(count).await? {
                codes if json => report::json(out, &codes)?,
                codes => codes.iter().try_for_each(|code| writeln!(out, "{code}"))?,
            },
            Command::Read { skip, count, .. } => {
                let reader = pool.reader().await?;
                let end = skip.saturating_add(count.unwrap_or(usize::MAX)).min(reader.len());
                for start in (skip..end).step_by(PAGE) {
                    let page = reader.page(start..end.min(start + PAGE)).await?;
                    page.iter().try_for_each(|code| writeln!(out, "{code}"))?;
                }
            }
            Command::Show { style, .. } => show(&pool, &style, out).await?,
            Command::Delete { .. } => {
                pool.delete().await?;
                writeln!(out, "deleted {pool} from {}", client.store_url())?;
            }
        }
        Ok(out.flush()?)
    }
}

impl Load {
    async fn run(self, pool: &Pool, out: &mut impl Write) -> Result<(), Failure> {
        let loaded = self.load(pool).await?;
        if self.json {
            return Ok(report::json(out, &loaded)?);
        }
        let Loaded { added, restored, length, missing, .. } = loaded;
        write!(out, "{pool} has {length} codes: {added} added")?;
        if restored > 0 {
            write!(out, ", {restored} restored")?;
        }
        if missing > 0 {
            write!(out, "; the last {missing} must still be loaded again")?;
        }
        Ok(writeln!(out)?)
    }

    /// The bar is drawn only if stderr is a terminal, and is cleared at the end.
    async fn load(&self, pool: &Pool) -> Result<Loaded, Error> {
        let (file, size) = input::open(&self.file)?;
        let style = ProgressStyle::with_template("{msg:8} {wide_bar} {percent:>3}%");
        let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style.expect("the template is valid"));
        let bar = bar.with_message("reading").with_finish(ProgressFinish::AndClear);
        let read = if self.as_is { Codes::read_as_is } else { Codes::read };
        let codes = read(bar.wrap_read(file), self.column.as_deref())?;
        if !codes.skipped().is_empty() {
            bar.suspend(|| {
                eprintln!("skipped the lines {:?}, which are no codes", codes.skipped())
            });
        }

        bar.reset();
        bar.set_message("checking");
        let vouched = if self.new { Origin::New } else { Origin::Unknown };
        let show = |written: usize, all: usize| {
            bar.set_message("writing");
            bar.set_length(all as u64);
            bar.set_position(written as u64);
        };
        pool.load_with_progress(&codes, self.above.map_or(vouched, Origin::Above), show).await
    }
}

async fn show(pool: &Pool, style: &Style, out: &mut impl Write) -> Result<(), Failure> {
    let status = pool.status().await?;
    if style.json {
        return Ok(report::json(out, &status)?);
    }
    let rows = [
        ("pool", Some(status.name)),
        ("codes", Some(status.length.to_string())),
        ("remaining", Some(status.remaining.to_string())),
        ("lost", status.needs_load.then(|| "Redis has lost codes; load them again".to_owned())),
        ("stopped", status.needs_floor.map(|cause| format!("needs a floor: {cause}"))),
    ];
    Ok(report::table(out, rows)?)
}
