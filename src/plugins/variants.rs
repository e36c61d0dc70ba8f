//! Zeros and sums of containers, with a plugin's arithmetic for the tensors inside them.

use millrace_kernels_core::variant::{self, Arithmetic};
use millrace_tensor::{DType, Result, Tensor, ensure};

use crate::Call;
use crate::call::aligned;

/// Fills its second argument from the tensors in its first.
type Fill<'a> = &'a dyn Fn(&[&Tensor], &Tensor);

struct Delegated<'a>(&'a Call, Fill<'a>);

impl Delegated<'_> {
    fn apply(&self, operands: &[&Tensor]) -> Result<Tensor> {
        let result = self.0.allocate(operands[0].dtype(), operands[0].shape())?;
        // The elements of a list are often views of one tensor.
        let aligned = operands.iter().map(|&operand| aligned(operand.clone()));
        let aligned = aligned.collect::<Result<Vec<_>>>()?;
        self.1(&aligned.iter().collect::<Vec<_>>(), &result);
        Ok(result)
    }
}

impl Arithmetic for Delegated<'_> {
    fn zeros_like(&self, tensor: &Tensor) -> Result<Tensor> {
        self.apply(&[tensor])
    }

    fn add(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.apply(&[a, b])
    }

    fn check_cancelled(&self) -> Result<()> {
        self.0.check()
    }
}

impl Call {
    /// Sets the first output to the sum of all inputs, which are variants. `add` gets two tensors.
    pub fn add_variants(&self, add: Fill<'_>) -> Result<()> {
        let mut sum = self.variant(0)?;
        for term in 1..self.node().inputs.dtypes().len() as i32 {
            sum = variant::add(&Delegated(self, add), &sum, &self.variant(term)?)?;
        }
        self.set_output(0, sum)
    }

    /// Sets the first output to zeros like the first input, a variant. `zero` gets one tensor.
    pub fn zero_variant(&self, zero: Fill<'_>) -> Result<()> {
        let zeros = variant::zeros_like(&Delegated(self, zero), &self.variant(0)?)?;
        self.set_output(0, zeros)
    }

    fn variant(&self, index: i32) -> Result<Tensor> {
        let input = self.raw_input(index)?;
        let dtype = input.dtype();
        ensure!(
            dtype == DType::Variant,
            "input {index} is a {dtype} tensor, not a variant"
        );
        Ok(input)
    }
}
