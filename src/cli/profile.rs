//! `millrace profile`.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use millrace_compute::simd::Level;
use millrace_exec::{RunControl, StepRecord};
use millrace_measure::{copy_bandwidth, peak_gflops};
use serde_json::{Value, json};

use crate::bench::not_negative;
use crate::call::{self, Call};
use crate::data;
use crate::engine::{Engine, Millrace};
use crate::inputs::Generation;
use crate::print::{Report, counted, plain, progress, row, table, time};

#[derive(Args)]
#[group(id = "profile")]
pub struct Options {
    /// Write the fastest run to this file, as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// List every step in running order, not only the costliest
    #[arg(short, long)]
    all: bool,
    /// How long to repeat the run; each step's shortest time counts
    #[arg(long, default_value = "1", value_parser = not_negative)]
    seconds: f64,
    #[command(flatten)]
    call: call::Options,
    #[command(flatten)]
    generation: Generation,
}

pub fn profile(options: &Options, as_json: bool) -> Result<Report> {
    let progress = progress("loading", None);
    let mut call = Call::new(&options.call, Some(&options.generation))?;
    call.job.threads = options.call.threads.unwrap_or(1);
    let engine = Millrace::load(&call.job, &call.values).context("cannot load the model")?;
    progress.set_message("profiling");
    let (fastest, least) = record(&engine, options.seconds)
        .with_context(|| format!("the run failed{}", call.doubt_about_inputs()))?;
    if let Some(path) = &options.trace {
        data::save(path, trace(&fastest).to_string().as_bytes())?;
    }

    // The iterations of a loop are added up.
    let steps = totals(&fastest, &least, |step| {
        (step.depth, &step.nodes, &step.op, shapes(step))
    });
    let kinds = costliest(totals(&fastest, &least, |step| &step.op));
    let profile = Profile {
        call: &call,
        steps,
        kinds,
        seconds: least.iter().sum(),
        peak: peak_gflops(),
    };
    if as_json {
        return Ok(Report::json(&profile.json()));
    }
    let mut text = profile.text(options.all);
    text += &match &options.trace {
        Some(path) => format!("Open {} in Perfetto.\n", plain(&path.to_string_lossy())),
        None => "--trace FILE writes a trace for Perfetto.\n".to_owned(),
    };
    Ok(Report::text(text))
}

/// The steps of the fastest run, and the least time that each has taken of its own, in seconds.
fn record(engine: &Millrace<'_>, seconds: f64) -> Result<(Vec<StepRecord>, Vec<f64>)> {
    // The first run plans.
    engine.run()?;
    let (start, mut best) = (Instant::now(), f64::INFINITY);
    let (mut fastest, mut least) = (Vec::<StepRecord>::new(), Vec::<f64>::new());
    while best.is_infinite() || start.elapsed().as_secs_f64() < seconds {
        let mut control = RunControl::default();
        control.start_profile();
        engine.run_controlled(&control, drop)?;
        let steps = control.profile().context("there is no profile")?.records();
        let own = own_times(&steps);
        // State or chance may send a run down another path.
        let is_alike = steps
            .iter()
            .map(|step| &step.nodes)
            .eq(fastest.iter().map(|step| &step.nodes));
        if is_alike {
            least
                .iter_mut()
                .zip(&own)
                .for_each(|(least, own)| *least = least.min(*own));
        }
        let total = own.iter().sum();
        if total < best {
            (best, fastest) = (total, steps.to_vec());
            if !is_alike {
                least = own;
            }
        }
    }
    Ok((fastest, least))
}

/// Each step's time without that of the steps inside it.
fn own_times(steps: &[StepRecord]) -> Vec<f64> {
    let mut own: Vec<_> = steps.iter().map(|step| step.duration).collect();
    let mut enclosing: Vec<usize> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        enclosing.truncate(step.depth);
        if let Some(&parent) = enclosing.last() {
            own[parent] = own[parent].saturating_sub(step.duration);
        }
        enclosing.push(index);
    }
    own.iter().map(|time| time.as_secs_f64()).collect()
}

fn shapes(step: &StepRecord) -> String {
    let inputs: Vec<_> = step.inputs.iter().map(ToString::to_string).collect();
    let outputs: Vec<_> = step
        .outputs
        .iter()
        .map(|(_, shape)| shape.to_string())
        .collect();
    format!("{} -> {}", inputs.join(" "), outputs.join(" "))
}

/// The Trace Event format, whose times are in microseconds.
fn trace(steps: &[StepRecord]) -> Value {
    let events = steps.iter().map(|step| {
        json!({
            "name": step.op, "cat": "step", "ph": "X", "pid": 1, "tid": 1,
            "ts": step.start.as_nanos() as f64 / 1e3,
            "dur": step.duration.as_nanos() as f64 / 1e3,
            "args": {"nodes": nodes(step), "shapes": shapes(step), "flops": step.flops, "bytes": step.bytes},
        })
    });
    json!({"traceEvents": Value::from_iter(events), "displayTimeUnit": "ns"})
}

fn nodes(step: &StepRecord) -> Vec<&str> {
    step.nodes.iter().map(|node| &**node).collect()
}

/// Steps that are alike, added up.
#[derive(Clone)]
struct Total<'a> {
    first: &'a StepRecord,
    calls: usize,
    seconds: f64,
    flops: f64,
    bytes: f64,
}

/// In the order in which each key first comes.
fn totals<'a, K: Hash + Eq>(
    steps: &'a [StepRecord],
    seconds: &[f64],
    key: fn(&'a StepRecord) -> K,
) -> Vec<Total<'a>> {
    let (mut places, mut totals) = (HashMap::new(), Vec::new());
    for (step, seconds) in steps.iter().zip(seconds) {
        let place = *places.entry(key(step)).or_insert_with(|| {
            totals.push(Total {
                first: step,
                calls: 0,
                seconds: 0.0,
                flops: 0.0,
                bytes: 0.0,
            });
            totals.len() - 1
        });
        let total = &mut totals[place];
        total.calls += 1;
        total.seconds += seconds;
        total.flops += step.flops;
        total.bytes += step.bytes as f64;
    }
    totals
}

fn costliest(mut totals: Vec<Total<'_>>) -> Vec<Total<'_>> {
    totals.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    totals
}

struct Profile<'a> {
    call: &'a Call,
    /// In running order.
    steps: Vec<Total<'a>>,
    kinds: Vec<Total<'a>>,
    seconds: f64,
    /// One core's, in GFLOP/s.
    peak: f64,
}

impl Profile<'_> {
    fn json(&self) -> Value {
        let figures = |Total {
                           first,
                           calls,
                           seconds,
                           flops,
                           bytes,
                       }: &Total<'_>| {
            json!({"op": first.op, "calls": calls, "seconds": seconds, "flops": flops, "bytes": bytes})
        };
        let mut report = self.call.json();
        report["seconds"] = json!(self.seconds);
        report["peak_gflops"] = json!(self.peak);
        report["ops"] = self.kinds.iter().map(figures).collect();
        report["steps"] = Value::from_iter(self.steps.iter().map(|total| {
            let mut step = figures(total);
            step["nodes"] = json!(nodes(total.first));
            step["shapes"] = json!(shapes(total.first));
            step["depth"] = json!(total.first.depth);
            step
        }));
        report
    }

    fn text(&self, all: bool) -> String {
        const COSTLIEST: usize = 15;
        let listed = if all { usize::MAX } else { COSTLIEST };
        let heading = || row!["time", "share", "calls", "GFLOP/s", "GB/s", "op"];
        let figures = |total: &Total<'_>, indent: usize| {
            let rate = |amount: f64| match amount > 0.0 && total.seconds > 0.0 {
                true => format!("{:.1}", amount / total.seconds / 1e9),
                false => String::new(),
            };
            let share = format!("{:.1}%", 100.0 * total.seconds / self.seconds);
            let op = "  ".repeat(indent) + &total.first.op;
            row![
                time(total.seconds),
                share,
                total.calls,
                rate(total.flops),
                rate(total.bytes),
                op
            ]
        };
        let steps = if all {
            self.steps.clone()
        } else {
            costliest(self.steps.clone())
        };
        let steps = steps.iter().take(listed).map(|total| {
            let step = total.first;
            let node = match &step.nodes[..] {
                [first, _, ..] => format!("{first} and {} more", step.nodes.len() - 1),
                _ => nodes(step).concat(),
            };
            [
                figures(total, if all { step.depth } else { 0 }),
                row![shapes(step), node],
            ]
            .concat()
        });
        let steps = table(
            ">>>>><<<",
            [[heading(), row!["shapes", "nodes"]].concat()]
                .into_iter()
                .chain(steps),
        );
        let kinds = self
            .kinds
            .iter()
            .take(listed)
            .map(|total| figures(total, 0));
        format!(
            "{}\n{steps}\n{}\n{} in {}{}.\nOne core, with {}, peaks at {:.1} GFLOP/s, \
             and copies {:.1} GB/s within 4 MB and {:.1} GB/s within 256 MB.\n",
            self.call.heading(),
            table(">>>>><", [heading()].into_iter().chain(kinds)),
            time(self.seconds),
            counted(self.steps.len(), "step"),
            if self.steps.len() > listed {
                "; --all lists them"
            } else {
                ""
            },
            Level::current().name(),
            self.peak,
            copy_bandwidth(2 << 20),
            copy_bandwidth(128 << 20),
        )
    }
}
