//! Checks every gradient rule against finite differences, through the graph and through the tape.
//!
//! `GRADIENTS=Sin,Cos` limits the check to the cases whose "family: name" holds one of those texts.

mod case;
mod cases;
mod forms;
mod graph;
mod math_edges;
mod numbers;
mod problem;
mod tape;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use case::{Case, formula, real};
use graph::Sizes;
use millrace_eager::{Context, ContextOptions};
use millrace_kernels::registry;
use millrace_tape::rules;
use millrace_tensor::Result;
use problem::Problem;

/// What some cases have shown.
struct Findings {
    context: Context,
    faults: Vec<String>,
    /// The ops that a checked gradient has passed through.
    covered: BTreeSet<String>,
}

impl Findings {
    fn of<'a>(cases: impl IntoIterator<Item = (&'a str, Case)>) -> Self {
        let mut options = ContextOptions::default();
        options.config.intra_op_parallelism_threads = 1;
        let mut findings = Self {
            context: Context::new(registry().clone(), &options).unwrap(),
            faults: Vec::new(),
            covered: BTreeSet::new(),
        };
        for (family, case) in cases {
            let label = format!("{family}: {case}");
            match catch_unwind(AssertUnwindSafe(|| findings.check_case(&label, &case))) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => findings.faults.push(format!("{label}: {error}")),
                Err(_) => findings.faults.push(format!("{label}: panicked")),
            }
        }
        findings
    }

    fn check_case(&mut self, label: &str, case: &Case) -> Result<()> {
        let first = Problem::new(case)?;
        if self.check(label, &first)? && case.is_twice {
            self.check(&format!("{label}, second derivative"), &first.second())?;
        }
        Ok(())
    }

    /// Whether every way to the gradient agrees with finite differences.
    fn check(&mut self, label: &str, problem: &Problem<'_>) -> Result<bool> {
        let function = graph::Function::new(problem, Sizes::Known)?;
        self.covered.extend(function.ops_on_path());
        let expected = problem.finite_differences(function.evaluator()?)?;
        let knowing = |sizes| graph::Function::new(problem, sizes)?.gradients(problem);
        let mut ways = vec![
            ("graph", function.gradients(problem)),
            ("unknown sizes", knowing(Sizes::Unknown)),
            ("unknown ranks", knowing(Sizes::Unranked)),
        ];
        if !problem.case.is_graph_only {
            ways.push(("tape", tape::gradients(&self.context, problem)));
        }
        let before = self.faults.len();
        for (way, gradients) in ways {
            if let Err(error) = gradients.and_then(|got| problem.compare(&got, &expected)) {
                self.faults.push(format!("{label} [{way}]: {error}"));
            }
        }
        Ok(self.faults.len() == before)
    }

    fn rules_without_a_case(&self) -> BTreeSet<&str> {
        (rules().iter())
            .filter(|(_, rule)| rule.is_differentiable() && !rule.refuses())
            .filter(|(op, _)| !self.covered.contains(*op))
            .map(|(op, _)| op)
            .collect()
    }
}

#[test]
fn every_rule_agrees_with_finite_differences() {
    let filter = std::env::var("GRADIENTS").unwrap_or_default();
    let mut cases = cases::all();
    cases.retain(|(family, case)| {
        let name = format!("{family}: {}", case.name);
        filter.split(',').any(|part| name.contains(part))
    });
    let count = cases.len();
    assert!(count > 0, "no case matches {filter:?}");
    let findings = Findings::of(cases);
    let (mut faults, missed) = (findings.faults.clone(), findings.rules_without_a_case());
    if filter.is_empty() && !missed.is_empty() {
        faults.push(format!("no case exercises the rules of {missed:?}"));
    }
    let report = faults.join("\n");
    assert!(
        faults.is_empty(),
        "{report}\n{} faults in {count} cases",
        faults.len()
    );
}

fn assert_faults_each_way(case: Case, fragment: &str) {
    let faults = Findings::of([("wrong", case)]).faults;
    assert_eq!(faults.len(), 4, "{faults:?}");
    for (fault, way) in faults
        .iter()
        .zip(["graph", "unknown sizes", "unknown ranks", "tape"])
    {
        assert!(
            fault.contains(&format!("{fragment} [{way}]: element")),
            "{fault}"
        );
    }
}

#[test]
fn a_gradient_that_is_slightly_wrong_is_found() {
    let case = formula("leak", [real(&[3])], |_, x| {
        vec![x[0] + x[0].map("StopGradient") * 1e-5]
    });
    assert_faults_each_way(case, "");
}

#[test]
fn a_wrong_second_derivative_is_found() {
    // The value and the slope are those of x², but not the curvature.
    let case = formula("tangent", [real(&[3])], |_, x| {
        let held = x[0].map("StopGradient");
        vec![held * (2.0 * x[0] - held)]
    });
    assert_faults_each_way(case.twice(), "second derivative");
}

#[test]
fn only_ops_that_a_gradient_passes_through_count_as_covered() {
    let case = formula("aside", [real(&[3]), real(&[3]).fixed()], |_, x| {
        let _unused = x[0].map("Tanh");
        vec![x[0].map("Sin") * x[1].map("Cos")]
    });
    let findings = Findings::of([("right", case)]);
    let missed = findings.rules_without_a_case();
    let is_missed = ["Sin", "Mul", "Cos", "Tanh"].map(|op| missed.contains(op));
    assert_eq!(is_missed, [false, false, true, true]);
    assert_eq!(findings.faults, [""; 0]);
}
