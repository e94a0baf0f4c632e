//! The `idlease` command: arguments and output only.

mod args;
mod failure;
mod import;
mod next;
mod pool;
mod report;
mod sequences;
mod serve;
mod store;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser};

use crate::{
    args::{Cli, Command},
    failure::Failure,
};

fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(cli.log_level()).init();
    pollster::block_on(run(cli)).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

async fn run(cli: Cli) -> Result<(), Failure> {
    let out = &mut io::stdout().lock();
    match cli.command {
        Command::Sequences(command) => {
            let client = cli.store.connect().await?;
            let outcome = command.run(&client, out).await;
            client.close().await;
            outcome
        }
        Command::Import(import) => {
            let client = cli.store.connect().await?;
            let outcome = import.run(&client, out).await;
            client.close().await;
            outcome
        }
        Command::Serve(serve) => serve.run(&cli.store, out),
        Command::Pool(command) => {
            let client = cli.store.connect().await?;
            let outcome = command.run(&client, out).await;
            client.close().await;
            outcome
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "idlease", &mut script);
            Ok(io::Write::write_all(out, &script)?)
        }
    }
}
