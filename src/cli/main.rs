//! The `millrace` command. It holds the engine itself, and needs no installed library.

#![deny(unsafe_code)]

mod bench;
mod call;
mod data;
mod engine;
mod inputs;
mod inspect;
mod model;
mod print;
mod profile;
mod run;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::print::Report;

#[global_allocator]
static ALLOCATOR: millrace_tensor::Allocator = millrace_tensor::Allocator;

/// Inspects, runs, times and profiles TensorFlow models, without Python.
#[derive(Parser)]
#[command(name = "millrace", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

const AFTER_HELP: &str = "\
Start with `millrace inspect MODEL`, which lists the model's inputs and outputs.

Exit status: 0 on success, 1 on an error, 2 for a wrong command line, and 3 if `inspect` finds that
the model cannot run or `bench --against` that the outputs differ.";

#[derive(Subcommand)]
enum Command {
    /// Show a model's tags, signatures, variables and ops, and whether Millrace can run it
    Inspect(inspect::Options),
    /// Run a model on your inputs, and print or save its outputs
    Run(run::Options),
    /// Time a model, alone or beside another libtensorflow
    Bench(bench::Options),
    /// Show a model's costliest steps, and write a trace for Perfetto
    Profile(profile::Options),
    #[command(name = bench::worker::COMMAND, hide = true)]
    Worker,
}

fn main() -> ExitCode {
    match execute(Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(3),
        Err(error) => {
            let message = format!("{error:#}");
            let lines: Vec<_> = message.lines().map(print::plain).collect();
            // If even this cannot be written, there is nobody to tell.
            _ = writeln!(io::stderr(), "millrace: {}", lines.join("\n"));
            ExitCode::FAILURE
        }
    }
}

/// Returns whether all is well with the model.
fn execute(Arguments { command, json }: Arguments) -> Result<bool> {
    let Report { text, all_is_well } = match command {
        Command::Inspect(options) => inspect::inspect(&options, json),
        Command::Run(options) => run::run(&options, json),
        Command::Bench(options) => bench::bench(&options, json),
        Command::Profile(options) => profile::profile(&options, json),
        Command::Worker => return bench::worker::serve().map(|()| true),
    }?;
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }?;
    Ok(all_is_well)
}
