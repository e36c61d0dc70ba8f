//! The sweep over every kernel: `cargo test --workspace --test sweep -- [OPTION...] [OP...]`.
//!
//! | Option | Meaning |
//! | --- | --- |
//! | `--cases N` | Cases for each op. The default is a short run. |
//! | `--first N` | The number of the first. |
//! | `--seconds N` | The processor time after which a case counts as a hang. |
//! | `--more FOLDER` | More scenarios, in the format of `kernels/tests/recorded`. |
//! | `--verbose` | Prints each case and its outcome. |

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod child;

use std::error::Error;
use std::hint::black_box;
use std::io::{self, Write};
use std::ops::Range;
use std::process::ExitCode;
use std::time::Duration;

use millrace_sweep::{Choices, RECORDED, Seeds, exercise};
use millrace_tensor::{bytes_in_use, set_memory_budget};

#[global_allocator]
static ALLOCATOR: millrace_tensor::Allocator = millrace_tensor::Allocator;

/// The findings after which an op is left, since more are likely to have the same cause.
const MOST_FINDINGS: usize = 2;

/// How many guesses at a valid call an op without scenarios gets for each of its cases, and at most.
const GUESSES: (usize, usize) = (3, 400);

/// One op's part of the sweep.
struct Job {
    op: &'static str,
    left: Range<usize>,
    done: usize,
    /// The cases in which the kernel ran to its end.
    accepted: usize,
    findings: usize,
}

struct Sweep {
    seeds: Seeds,
    patience: Duration,
    verbose: bool,
}

fn choices(op: &str, number: usize) -> Choices {
    Choices::seeded(&format!("{op} #{number}"))
}

/// Gives the next piece of work its time and its memory.
fn allow(time: Duration) {
    const BUDGET: usize = 8 << 20;
    child::allow(time);
    set_memory_budget(bytes_in_use() + BUDGET);
}

impl Sweep {
    /// Writes a byte after each case: 1 if it was accepted.
    fn work(&self, jobs: &[Job], progress: &mut impl Write) {
        for Job { op, left, .. } in jobs.iter().filter(|job| !job.left.is_empty()) {
            allow(5 * self.patience);
            self.seeds.prepare(op);
            for number in left.clone() {
                allow(self.patience);
                let choices = &mut choices(op, number);
                let outcome = self.seeds.case(op, choices).map(|case| {
                    if self.verbose {
                        print!("{op}, case {number}:\n{case}");
                    }
                    exercise(&case, choices)
                });
                if self.verbose {
                    println!("   {outcome:?}");
                }
                _ = progress.write_all(&[u8::from(outcome == Some(Ok(())))]);
            }
        }
    }

    /// Does the jobs in a child, and in a new one after each finding.
    fn run(&self, jobs: &mut [Job]) -> io::Result<()> {
        loop {
            let (outcomes, status) = child::isolated(|pipe| self.work(jobs, pipe))?;
            let mut outcomes = outcomes.into_iter();
            for job in jobs.iter_mut() {
                for outcome in outcomes.by_ref().take(job.left.len()) {
                    (job.done, job.left.start) = (job.done + 1, job.left.start + 1);
                    job.accepted += usize::from(outcome);
                }
            }
            let Some(job) = jobs.iter_mut().find(|job| !job.left.is_empty()) else {
                return Ok(());
            };
            let (op, number) = (job.op, job.left.start);
            let kind = if child::timed_out(status) {
                "hang"
            } else {
                "crash"
            };
            println!("{kind} in {op}, case {number} ({status}):");
            child::isolated(|_| {
                allow(5 * self.patience);
                if let Some(case) = self.seeds.case(op, &mut choices(op, number)) {
                    println!("{case}");
                }
            })?;
            (job.done, job.findings) = (job.done + 1, job.findings + 1);
            job.left.start = if job.findings < MOST_FINDINGS {
                number + 1
            } else {
                job.left.end
            };
        }
    }
}

/// A sweep that could not see these would pass whatever the kernels do.
fn check_detection() -> io::Result<()> {
    let (_, caught) = child::isolated(|_| {
        child::silence();
        _ = std::panic::catch_unwind(|| panic!("planted"));
    })?;
    let (_, unbudgeted) = child::isolated(|_| {
        child::silence();
        black_box(Vec::<u8>::with_capacity(1 << 31));
    })?;
    let (_, endless) = child::isolated(|_| {
        child::allow(Duration::from_millis(50));
        loop {
            black_box(());
        }
    })?;
    assert!(!caught.success() && !unbudgeted.success() && child::timed_out(endless));
    Ok(())
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let count = arguments.opt_value_from_str("--cases")?.unwrap_or(4);
    let first = arguments.opt_value_from_str("--first")?.unwrap_or(0);
    let patience = Duration::from_secs(arguments.opt_value_from_str("--seconds")?.unwrap_or(10));
    let mut folders: Vec<String> = arguments.values_from_str("--more")?;
    folders.push(RECORDED.to_owned());
    let verbose = arguments.contains("--verbose");
    let mut named = arguments.finish();
    // Cargo passes on what was meant for other tests, too.
    named.retain(|name| !name.as_encoded_bytes().starts_with(b"-"));

    check_detection()?;
    let seeds = Seeds::load(&folders, (GUESSES.0 * (first + count)).min(GUESSES.1))?;
    let is_named = |op: &&str| named.is_empty() || named.iter().any(|name| name == op);
    let job = |op| Job {
        op,
        left: first..first + count,
        done: 0,
        accepted: 0,
        findings: 0,
    };
    let mut jobs = Vec::from_iter(seeds.ops().filter(is_named).map(job));
    Sweep {
        seeds,
        patience,
        verbose,
    }
    .run(&mut jobs)?;

    let refusing = Vec::from_iter(
        jobs.iter()
            .filter(|job| job.accepted == 0)
            .map(|job| job.op),
    );
    let total = |part: fn(&Job) -> usize| jobs.iter().map(part).sum::<usize>();
    let (reached, findings) = (jobs.len() - refusing.len(), total(|job| job.findings));
    println!("refused every case: {}", refusing.join(" "));
    println!(
        "{reached} of {} kernels ran to their end, in {} of {} cases; {findings} findings",
        jobs.len(),
        total(|job| job.accepted),
        total(|job| job.done),
    );
    // Broken seeds would have nearly every call refused.
    let is_shallow = named.is_empty() && count >= 4 && 2 * reached < jobs.len();
    Ok(ExitCode::from(u8::from(findings > 0 || is_shallow)))
}
