//! What is differentiated, and the answer by finite differences.

use millrace_tensor::{Result, Tensor, ensure};

use crate::case::{Case, Input, tensor};
use crate::graph::{Function, Sizes};
use crate::numbers::{from_reals, is_single, seeded, to_reals};

/// The step and the tolerance. A central difference errs by about step² + rounding / step.
const DOUBLE: (f64, f64) = (1e-5, 1e-6);
const SINGLE: (f64, f64) = (2e-3, 5e-3);

/// A tensor for each of some others. A missing one is zero.
pub type Tensors = Vec<Option<Tensor>>;

/// The gradient of a weighted sum of a function's outputs.
///
/// For the first derivative the function is the case. For the second it is the first's gradient,
/// whose weights are further inputs.
pub struct Problem<'a> {
    pub case: &'a Case,
    pub inputs: Vec<(Input, Tensor)>,
    /// How many of the inputs are the case's own, if there are others.
    pub inner_inputs: Option<usize>,
    /// One for each output.
    pub weights: Vec<Tensor>,
}

fn weights_for<'t>(tensors: impl Iterator<Item = &'t Tensor>, seed: u64) -> Vec<Tensor> {
    let like = |(it, seed): (&Tensor, _)| seeded(it.dtype(), it.shape(), -1.0..2.0, seed);
    tensors.zip(seed..).map(like).collect()
}

impl<'a> Problem<'a> {
    pub fn new(case: &'a Case) -> Result<Self> {
        let mut problem = Self {
            case,
            inputs: case.inputs(),
            inner_inputs: None,
            weights: Vec::new(),
        };
        let outputs = Function::new(&problem, Sizes::Known)?.evaluator()?(&problem.point())?;
        ensure!(!outputs.is_empty(), "there is no output to check");
        ensure!(
            problem.sources().next().is_some(),
            "no input is differentiated"
        );
        problem.weights = weights_for(outputs.iter().flatten(), 1);
        Ok(problem)
    }

    pub fn second(mut self) -> Self {
        let weights = weights_for(self.sources().map(|index| &self.inputs[index].1), 1000);
        self.inner_inputs = Some(self.inputs.len());
        for weight in std::mem::replace(&mut self.weights, weights) {
            let mut input = tensor(weight.clone());
            input.is_differentiated = true;
            self.inputs.push((input, weight));
        }
        self
    }

    /// The indices of the inputs that are differentiated.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        (0..self.inputs.len()).filter(|&index| self.inputs[index].0.is_differentiated)
    }

    pub fn point(&self) -> Vec<Tensor> {
        self.inputs.iter().map(|(_, value)| value.clone()).collect()
    }

    fn step_and_tolerance(&self) -> (f64, f64) {
        let mut tensors = (self.sources().map(|index| &self.inputs[index].1)).chain(&self.weights);
        let (step, tolerance) = match tensors.any(|tensor| is_single(tensor.dtype())) {
            true => SINGLE,
            false => DOUBLE,
        };
        (
            self.case.step.unwrap_or(step),
            self.case.tolerance.unwrap_or(tolerance),
        )
    }

    /// The gradient of each source. A complex number counts as two real ones, which gives
    /// TensorFlow's convention.
    pub fn finite_differences(
        &self,
        evaluate: impl Fn(&[Tensor]) -> Result<Tensors>,
    ) -> Result<Vec<Vec<f64>>> {
        let (step, _) = self.step_and_tolerance();
        let probe = |source: usize, element: usize, step: f64| -> Result<(f64, f64)> {
            let (mut point, value) = (self.point(), &self.inputs[source].1);
            let mut reals = to_reals(value);
            reals[element] += step;
            point[source] = from_reals(value.dtype(), value.shape(), &reals);
            let mut sum = 0.0;
            for (output, weight) in evaluate(&point)?.iter().zip(&self.weights) {
                let products = output.iter().flat_map(to_reals).zip(to_reals(weight));
                sum += products.map(|(y, w)| y * w).sum::<f64>();
            }
            Ok((to_reals(&point[source])[element], sum))
        };
        let gradient = |source: usize| {
            let slope = |element| {
                let (low, high) = (
                    probe(source, element, -step)?,
                    probe(source, element, step)?,
                );
                Ok((high.1 - low.1) / (high.0 - low.0))
            };
            (0..to_reals(&self.inputs[source].1).len())
                .map(slope)
                .collect()
        };
        self.sources().map(gradient).collect()
    }

    pub fn compare(&self, got: &Tensors, expected: &[Vec<f64>]) -> Result<()> {
        let (_, tolerance) = self.step_and_tolerance();
        assert_eq!(got.len(), expected.len());
        for ((source, got), expected) in self.sources().zip(got).zip(expected) {
            let input = &self.inputs[source].1;
            let (dtype, shape) = (input.dtype(), input.shape());
            let zeros = Tensor::zeros(dtype, shape)?;
            let got = got.as_ref().unwrap_or(&zeros);
            ensure!(
                (got.dtype(), got.shape()) == (dtype, shape),
                "input {source} is {dtype} {shape}, and its gradient {} {}",
                got.dtype(),
                got.shape()
            );
            let scale = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
            for (element, (got, expected)) in to_reals(got).iter().zip(expected).enumerate() {
                ensure!(
                    scale.is_finite() && (got - expected).abs() <= tolerance * scale,
                    "element {element} of the gradient of input {source} is {got}, not {expected}"
                );
            }
        }
        Ok(())
    }
}
