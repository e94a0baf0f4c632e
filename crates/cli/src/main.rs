//! The `idlease` command: arguments and output only.

mod args;
mod failure;
mod import;
mod input;
mod next;
mod partitions;
mod pool;
mod recover;
mod report;
mod sequences;
mod serve;
mod store;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use clap::CommandFactory;
use tracing_subscriber::prelude::*;

use crate::{
    args::{Cli, Command},
    failure::Failure,
};

fn main() -> ExitCode {
    let cli = Cli::parse_discreetly();
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let log = log.with_ansi(io::stderr().is_terminal());
    tracing_subscriber::registry().with(cli.log_levels()).with(log).init();
    pollster::block_on(run(cli)).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

async fn run(Cli { store, command, .. }: Cli) -> Result<(), Failure> {
    let out = &mut io::stdout().lock();
    match command {
        Command::Sequences(command) => {
            store.with(async |client| command.run(client, out).await).await
        }
        Command::Partition(command) => {
            store.with(async |client| command.run(client, out).await).await
        }
        Command::Init(style) => recover::init(&store, &style, out),
        Command::Create(create) => create.run(&store, out),
        Command::Recover(recover) => recover.run(&store, out).await,
        Command::Import(import) => import.run(&store, out),
        Command::Pool(command) => store.with(async |client| command.run(client, out).await).await,
        Command::Serve(serve) => serve.run(&store, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "idlease", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}
