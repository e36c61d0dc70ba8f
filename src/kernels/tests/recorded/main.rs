//! Replays the scenarios in `answers/`, which the scripts in `scripts/` recorded from TensorFlow.
//!
//! `RECORDED=text` limits the replay to the scenarios whose "file: name" holds that text.

mod compare;
mod scenario;

use std::panic::{AssertUnwindSafe, catch_unwind};

use scenario::Scenario;

fn replay_all(optimize: bool) {
    let filter = std::env::var("RECORDED").unwrap_or_default();
    let mut scenarios = Scenario::load_all();
    scenarios.retain(|scenario| scenario.name.contains(&filter));
    assert!(!scenarios.is_empty(), "no scenario matches {filter:?}");
    let failures: Vec<_> = (scenarios.iter())
        .filter_map(|scenario| {
            let outcome = catch_unwind(AssertUnwindSafe(|| scenario.replay(optimize)));
            let fault = outcome.unwrap_or(Err("panicked".into())).err()?;
            Some(format!("{}: {fault}", scenario.name))
        })
        .collect();
    let (failed, all) = (failures.len(), scenarios.len());
    assert!(
        failed == 0,
        "{}\n{failed} of {all} failed",
        failures.join("\n")
    );
}

#[test]
fn answers_are_tensorflows_as_written() {
    replay_all(false);
}

#[test]
fn answers_are_tensorflows_when_optimised() {
    replay_all(true);
}

#[test]
fn tensorflows_own_loops_and_branches_need_no_dataflow() {
    let mut scenarios = Scenario::load_all();
    scenarios.retain(|scenario| scenario.name.contains(": dataflow "));
    assert!(!scenarios.is_empty());
    scenarios.retain(|scenario| scenario.steps().unwrap().iter().any(|op| op == "Switch"));
    let names: Vec<_> = scenarios.iter().map(|scenario| &scenario.name).collect();
    assert!(names.is_empty(), "{names:?} ran as dataflow");
}
