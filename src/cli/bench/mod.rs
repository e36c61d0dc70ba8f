//! `millrace bench`.

mod agreement;
mod foreign;
pub mod worker;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use millrace_exec::Trust;
use serde_json::{Value, json};

use self::agreement::Agreement;
use self::worker::{Measurement, Order};
use crate::call::{self, Call};
use crate::inputs::Generation;
use crate::model::local_name;
use crate::print::{Report, counted, progress, row, table, time};

#[derive(Args)]
#[group(id = "bench")]
pub struct Options {
    /// Also time this libtensorflow.so.2, or the one in this folder, and compare the outputs
    #[arg(long, value_name = "LIB")]
    against: Option<PathBuf>,
    /// How far floats may differ, as a share of an output's largest value
    #[arg(long, default_value = "1e-3", value_parser = not_negative, requires = "against")]
    tolerance: f64,
    /// How many times each library is measured, in a new process each time
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each round times runs
    #[arg(long, default_value = "1", value_parser = not_negative)]
    seconds: f64,
    /// Time exactly this many runs in each round instead
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "seconds")]
    runs: Option<u32>,
    #[command(flatten)]
    call: call::Options,
    #[command(flatten)]
    generation: Generation,
}

pub fn not_negative(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    ensure!(number.is_finite() && number >= 0.0, "it must be 0 or more");
    Ok(number)
}

/// One library and its rounds.
struct Side {
    name: &'static str,
    /// What an error calls it.
    label: String,
    library: Option<Vec<u8>>,
    rounds: Vec<Measurement>,
}

/// A row of the results.
struct Figure {
    label: &'static str,
    key: &'static str,
    of: fn(&Measurement) -> Option<f64>,
    show: fn(f64) -> String,
}

const FIGURES: [Figure; 5] = [
    Figure {
        label: "load",
        key: "load_seconds",
        of: |round| Some(round.load),
        show: time,
    },
    Figure {
        label: "first run",
        key: "first_run_seconds",
        of: |round| Some(round.first_run),
        show: time,
    },
    Figure {
        label: "median run",
        key: "median_seconds",
        of: |round| quantile(round.later_runs.clone(), 0.5),
        show: time,
    },
    Figure {
        label: "90th percentile",
        key: "p90_seconds",
        of: |round| quantile(round.later_runs.clone(), 0.9),
        show: time,
    },
    Figure {
        label: "peak memory",
        key: "peak_bytes",
        of: |round| round.peak_bytes,
        show: |bytes| format!("{:.0} MB", bytes / 1e6),
    },
];

fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let place = share * values.len().checked_sub(1)? as f64;
    let (low, high) = (
        values[place.floor() as usize],
        values[place.ceil() as usize],
    );
    Some(low + (high - low) * place.fract())
}

impl Side {
    /// The median over the rounds.
    fn figure(&self, figure: &Figure) -> Option<f64> {
        quantile(self.rounds.iter().filter_map(figure.of).collect(), 0.5)
    }

    fn runs(&self) -> usize {
        self.rounds.iter().map(|round| round.later_runs.len()).sum()
    }
}

fn find_library(path: &Path) -> Result<PathBuf> {
    let places = [
        path.to_owned(),
        path.join("libtensorflow.so.2"),
        path.join("lib/libtensorflow.so.2"),
    ];
    places
        .into_iter()
        .find(|place| place.is_file())
        .with_context(|| {
            format!(
                "there is no library at {}. Give --against a libtensorflow.so.2, or its folder",
                path.display()
            )
        })
}

pub fn bench(options: &Options, as_json: bool) -> Result<Report> {
    let side = |name, label, library| Side {
        name,
        label,
        library,
        rounds: Vec::new(),
    };
    let mut sides = vec![side("Millrace", "Millrace".into(), None)];
    if let Some(path) = &options.against {
        ensure!(
            Trust::default().confinement().is_none(),
            "MILLRACE_UNTRUSTED is set, but another library would not confine the model. Leave out --against"
        );
        let path = find_library(path)?;
        sides.push(side(
            "other",
            path.display().to_string(),
            Some(local_name(&path)?),
        ));
    }
    let count = sides.len();
    let progress = progress("reading", Some(u64::from(options.rounds) * count as u64));
    let call = Call::new(&options.call, Some(&options.generation))?;
    let mut order = Order {
        job: call.job.clone(),
        values: worker::encode(&call.values)?,
        library: None,
        seconds: if options.runs.is_some() {
            0.0
        } else {
            options.seconds
        },
        runs: options.runs.unwrap_or(3),
    };
    // The libraries take turns to go first, so that a busy spell slows both.
    for round in 0..options.rounds as usize {
        for turn in 0..count {
            let side = &mut sides[(round + turn) % count];
            progress.set_message(format!("round {}, {}", round + 1, side.name));
            order.library.clone_from(&side.library);
            let mut measurement = worker::measure(&order)
                .with_context(|| format!("{} failed{}", side.label, call.doubt_about_inputs()))?;
            if round > 0 {
                measurement.outputs.clear();
            }
            side.rounds.push(measurement);
            progress.inc(1);
        }
    }

    let mut agreements = Vec::new();
    if let [ours, theirs] = &sides[..] {
        let [ours, theirs] = [ours, theirs].map(|side| worker::decode(&side.rounds[0].outputs));
        for (name, (ours, theirs)) in call.output_names.iter().zip(ours?.iter().zip(&theirs?)) {
            agreements.push((name.as_str(), Agreement::new(ours, theirs)?));
        }
    }
    let results = Results {
        call: &call,
        sides,
        agreements,
        tolerance: options.tolerance,
    };
    let report = if as_json {
        Report::json(&results.json())
    } else {
        Report::text(results.text())
    };
    Ok(report.with_verdict(results.agree()))
}

struct Results<'a> {
    call: &'a Call,
    sides: Vec<Side>,
    /// For each output, if there are two sides.
    agreements: Vec<(&'a str, Agreement)>,
    tolerance: f64,
}

impl Results<'_> {
    fn agree(&self) -> bool {
        self.agreements
            .iter()
            .all(|(_, agreement)| agreement.holds(self.tolerance))
    }

    /// How many times Millrace's figure the other's is.
    fn ratio(&self, figure: &Figure) -> Option<f64> {
        Some(self.sides.get(1)?.figure(figure)? / self.sides[0].figure(figure)?)
    }

    fn json(&self) -> Value {
        let mut report = self.call.json();
        for side in &self.sides {
            let mut figures = Value::from_iter(
                FIGURES
                    .iter()
                    .map(|figure| (figure.key, side.figure(figure))),
            );
            figures["version"] = json!(side.rounds[0].version);
            figures["runs"] = json!(side.runs());
            report[side.name.to_lowercase()] = figures;
        }
        if let Some(other) = self.sides.get(1) {
            report["other"]["library"] = json!(other.label);
            report["ratios"] = FIGURES
                .iter()
                .map(|figure| (figure.key, self.ratio(figure)))
                .collect();
            report["agree"] = json!(self.agree());
            report["outputs"] =
                Value::from_iter(self.agreements.iter().map(|(name, agreement)| {
                    json!({
                        "name": name,
                        "agrees": agreement.holds(self.tolerance),
                        "difference": agreement.difference,
                        "mismatch": agreement.mismatch,
                    })
                }));
        }
        report
    }

    fn text(&self) -> String {
        let line = |label: &str, cell: &dyn Fn(&Side) -> String, last: Option<String>| {
            Vec::from_iter(
                [label.to_owned()]
                    .into_iter()
                    .chain(self.sides.iter().map(cell))
                    .chain(last),
            )
        };
        let mut rows = vec![
            line(
                "",
                &|side| side.name.into(),
                self.sides.get(1).map(|_| "ratio".into()),
            ),
            line("version", &|side| side.rounds[0].version.clone(), None),
        ];
        rows.extend(FIGURES.iter().map(|figure| {
            let cell = |side: &Side| side.figure(figure).map_or("-".into(), figure.show);
            line(
                figure.label,
                &cell,
                self.ratio(figure).map(|ratio| format!("{ratio:.2}x")),
            )
        }));
        let rounds = counted(self.sides[0].rounds.len(), "round");
        rows.push(line(
            &format!("runs in {rounds}"),
            &|side| side.runs().to_string(),
            None,
        ));
        let mut text = format!("{}\n{}", self.call.heading(), table("<>>>", rows));
        if !self.agreements.is_empty() {
            let verdict = if self.agree() { "agree" } else { "DIFFER" };
            let rows = self.agreements.iter().map(|(name, agreement)| {
                row![
                    name,
                    agreement.describe(),
                    if agreement.holds(self.tolerance) {
                        ""
                    } else {
                        "differs"
                    }
                ]
            });
            text += &format!(
                "\nThe outputs {verdict}, at a tolerance of {:e}:\n{}",
                self.tolerance,
                table("  <<<", rows)
            );
        }
        text
    }
}
