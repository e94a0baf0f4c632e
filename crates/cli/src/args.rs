//! The command line.

use clap::{ArgAction, Parser, Subcommand};
use idlease_broker::store::redact;
use idlease_client::{GAP_LOG, WAIT_LOG};
use tracing::Level;
use tracing_subscriber::filter::Targets;

use crate::{failure::EXIT_CODES, sequences, store::StoreArgs};

const EXAMPLES: &str = "\
Examples:
  idlease next orders --create -n 5
  idlease create invoice --format 'OP2_{yyyyMM}_{seq:7}' --timezone Asia/Shanghai
  idlease --store redis://127.0.0.1 --ledger postgres://db/app init
  idlease --store redis://127.0.0.1 --ledger postgres://db/app next orders --create";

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
    /// Set a SQL store or a ledger up, on your word that it is new
    ///
    /// A ledger is given every sequence that Redis has. If Redis has another ledger, this is your
    /// word that that one is lost for good, and it is rebuilt here. It can be repeated.
    Init(crate::report::Style),

    /// Create a sequence, on your word that it is new
    Create(sequences::Create),

    #[command(flatten)]
    Sequences(sequences::Command),

    /// List a sequence's partitions, or start or delete one
    #[command(subcommand)]
    Partition(crate::partitions::Command),

    /// Give a sequence its floor, or stop or resume a whole store
    ///
    /// A floor is stored at once. Then running clients get a few seconds to report, and to drop
    /// what lies beneath it. No counter is ever lowered. The definition's options matter only if
    /// the record was lost and no running client has it; then give them all, or --start 1 if there
    /// were none.
    Recover(crate::recover::Recover),

    /// Continue the counters of Leaf, TinyID, CosId, Redisson, INCR or another idlease store
    Import(crate::import::Import),

    /// Serve IDs over HTTP and the Redis protocol, with metrics and a status page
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

    pub fn log_levels(&self) -> Targets {
        let (quiet, gaps) = match self.command {
            Command::Serve(_) => (Level::WARN, Level::INFO),
            Command::Recover(_) => (Level::ERROR, Level::INFO),
            _ => (Level::ERROR, Level::ERROR),
        };
        let level = [quiet, Level::INFO, Level::DEBUG][usize::from(self.verbose).min(2)];
        Targets::new()
            .with_default(level)
            .with_target(GAP_LOG, gaps.max(level))
            .with_target(WAIT_LOG, Level::INFO)
            .with_target(crate::serve::TOKENS_LOG, Level::INFO)
    }
}
