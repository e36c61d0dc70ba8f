//! The shapes that an op would give, without running it.

use millrace_graph::{ArgSignature, AttrKind, Attrs, InputFacts, ShapeContext};
use millrace_tensor::{DType, PartialShape, Result, ResultExt, Tensor, ensure, try_vec};

use crate::{Context, Op};

/// What the caller knows of one input.
pub struct InputFact {
    /// Its shape.
    pub shape: PartialShape,
    /// Its type.
    pub dtype: Option<DType>,
    /// Its value, which overrides the type and shape.
    pub value: Option<Tensor>,
    /// The shape that it describes, if it is a vector of sizes.
    pub as_shape: Option<PartialShape>,
}

struct Facts<'a> {
    inputs: &'a [InputFact],
    types: &'a [DType],
}

impl InputFacts for Facts<'_> {
    fn count(&self) -> usize {
        self.inputs.len()
    }

    fn dtype(&self, i: usize) -> DType {
        self.types[i]
    }

    fn shape(&self, i: usize) -> &PartialShape {
        &self.inputs[i].shape
    }

    fn constant(&self, i: usize) -> Option<Tensor> {
        self.inputs[i].value.clone()
    }

    fn as_shape(&self, i: usize) -> Option<PartialShape> {
        self.inputs[i].as_shape.clone()
    }
}

fn tensor_count(args: &[ArgSignature], attrs: &Attrs) -> Result<usize> {
    (args.iter()).try_fold(0_usize, |sum, arg| {
        Ok(sum.saturating_add(arg.tensor_count(attrs)?))
    })
}

impl Context {
    /// The shape of each output of `op`, if it had these inputs instead of its own.
    pub fn infer_shapes(&self, op: &Op, mut inputs: Vec<InputFact>) -> Result<Vec<PartialShape>> {
        for input in &mut inputs {
            if let Some(value) = &input.value {
                (input.dtype, input.shape) = (Some(value.dtype()), value.shape().into());
            }
        }
        let signature = self.signature(op.name())?;
        // Callers need not give types, which seldom bear on shapes, so any will do.
        let guess = |input: &InputFact| input.dtype.unwrap_or(DType::F32);
        let mut known = op.known(&signature)?;
        known.finish(&signature, &inputs.iter().map(guess).collect::<Vec<_>>());
        known.add_defaults(&signature);
        let attrs = known.attrs();

        let (name, expected) = (op.name(), tensor_count(&signature.inputs, &attrs)?);
        ensure!(
            expected == inputs.len(),
            "{name} expected {expected} inputs, got {}",
            inputs.len()
        );
        let types = signature.input_types(&attrs)?;
        // Rules rely on every other attribute being valid.
        for attr in signature
            .attrs
            .iter()
            .filter(|attr| attr.r#type.kind != AttrKind::DType)
        {
            attr.check(attrs.require(&attr.name)?)?;
        }
        let count = tensor_count(&signature.outputs, &attrs)?;
        match self.engine.runtime.registry().ops().shape_rule(name) {
            Some(rule) => {
                let facts = Facts {
                    inputs: &inputs,
                    types: types.dtypes(),
                };
                rule(&ShapeContext::new(&attrs, &facts, count)).within(|| name)
            }
            None => {
                let mut shapes = try_vec(count)?;
                shapes.resize(count, PartialShape::unknown());
                Ok(shapes)
            }
        }
    }
}
