//! The command line.

use clap::{ArgAction, Parser, Subcommand};
use idlease_broker::store::redact;
use tracing::Level;

use crate::{failure::EXIT_CODES, sequences, store::StoreArgs};

const EXAMPLES: &str = "\
Examples:
  idlease next orders --create -n 5
  idlease create invoice --format 'OP2_{yyyyMM}_{seq:7}' --timezone Asia/Shanghai
  idlease --store redis://127.0.0.1 --ledger sqlite:ledger.db next orders --create";

/// Unique IDs and business numbers, and never the same one twice.
#[derive(Parser)]
#[command(name = "idlease", version, max_term_width = 100)]
#[command(after_help = format!("{EXAMPLES}\n\n{EXIT_CODES}"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub store: StoreArgs,

    /// Log to stderr what happens; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Sequences(sequences::Command),

    /// Continue the counters of Leaf, TinyID, CosId, Redisson, INCR or another idlease store
    Import(crate::import::Import),

    /// Serve IDs over HTTP, with metrics and a status page
    Serve(crate::serve::Serve),

    /// Load and draw ready-made codes, such as vouchers
    #[command(subcommand)]
    Pool(crate::pool::Command),

    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    /// Reads the arguments, or exits. A complaint quotes them, so a misplaced URL loses its password.
    pub fn parse_discreetly() -> Cli {
        Cli::try_parse().unwrap_or_else(|error| {
            let hidden = std::env::args_os().map(|word| redact(&word.to_string_lossy()));
            Cli::try_parse_from(hidden).err().unwrap_or(error).exit()
        })
    }

    pub fn log_level(&self) -> Level {
        let quiet =
            if matches!(self.command, Command::Serve(_)) { Level::WARN } else { Level::ERROR };
        [quiet, Level::INFO, Level::DEBUG][usize::from(self.verbose).min(2)]
    }
}
