//! A few calls in a row, of which one is under test.

use std::fmt;
use std::sync::Arc;

use millrace_graph::{Attrs, FunctionLibrary, OpSignature};
use millrace_proto::Bytes;
use millrace_tensor::{DType, TString, Tensor};

use crate::values;

/// Where a case's files are.
pub(crate) const FOLDER: &str = "ram://sweep";

/// What a call is given.
#[derive(Clone)]
pub(crate) enum Input {
    Value(Tensor),
    /// The number of an earlier call, and of one of its outputs.
    Output(usize, usize),
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) signature: Arc<OpSignature>,
    pub(crate) attrs: Attrs,
    /// A list for each of the signature's arguments.
    pub(crate) inputs: Vec<Vec<Input>>,
}

impl Call {
    pub(crate) fn values(&self) -> impl Iterator<Item = &Tensor> {
        (self.inputs.iter().flatten()).filter_map(|input| match input {
            Input::Value(value) => Some(value),
            Input::Output(..) => None,
        })
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        (self.inputs.iter_mut().flatten()).filter_map(|input| match input {
            Input::Value(value) => Some(value),
            Input::Output(..) => None,
        })
    }

    pub(crate) fn output_types(&self) -> Vec<DType> {
        let types = self.signature.output_types(&self.attrs);
        types.unwrap_or_default().dtypes().to_vec()
    }

    pub(crate) fn has_effects(&self) -> bool {
        let signature = &self.signature;
        signature.is_stateful
            || signature.outputs.is_empty()
            || signature.inputs.iter().any(|arg| arg.is_ref)
    }
}

/// The calls that make an op's handles, the op, and those that use what it made.
#[derive(Clone, Default)]
pub struct Case {
    pub(crate) calls: Vec<Call>,
    pub(crate) target: usize,
    pub(crate) functions: FunctionLibrary,
    /// The names and contents of the files in [`FOLDER`].
    pub(crate) files: Arc<[(String, Bytes)]>,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, call) in self.calls.iter().enumerate() {
            let mark = if number == self.target { '>' } else { ' ' };
            let inputs = Vec::from_iter(call.inputs.iter().flatten().map(Input::to_string));
            let (name, inputs) = (&call.signature.name, inputs.join(", "));
            writeln!(f, " {mark} #{number} = {name}{}({inputs})", call.attrs)?;
        }
        Ok(())
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;
        let value = match self {
            Self::Output(call, index) => return write!(f, "#{call}:{index}"),
            Self::Value(value) => value,
        };
        write!(f, "{}{}{{", value.dtype(), value.shape())?;
        for index in 0..value.len().min(SHOWN) {
            match value.values::<TString>() {
                Ok(strings) => write!(f, " {:.40}", format!("{:?}", strings[index]))?,
                Err(_) => write!(f, " {}", values::get(value, index))?,
            }
        }
        f.write_str(" }")
    }
}
