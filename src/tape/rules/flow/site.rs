//! An op that runs functions, seen from outside.

use millrace_graph::{AttrValue, Attrs, Content, FunctionRef};
use millrace_tensor::{DType, PartialShape, Result};

use super::branches::Branches;
use super::loops::Loop;
use super::{Nest, symbolic};
use crate::{Backward, Builder, Emitter, Gradient, Term, Value, Values};

/// How an op runs its functions.
pub(super) enum Kind {
    /// One of them, once. A call has a single branch.
    Branches(Branches),
    Loop(Loop),
}

impl Kind {
    pub(super) fn of(nest: Nest<'_>, op: &str, attrs: &Attrs) -> Result<Self> {
        let function = |name| attrs.function(name).cloned();
        let functions = match op {
            "While" | "StatelessWhile" => return Loop::new(op, attrs).map(Self::Loop),
            "If" | "StatelessIf" => vec![function("then_branch")?, function("else_branch")?],
            "Case" | "StatelessCase" => attrs.functions("branches")?.to_vec(),
            "PartitionedCall" | "StatefulPartitionedCall" => vec![function("f")?],
            "SymbolicGradient" => vec![symbolic::derive(nest, attrs)?],
            _ => vec![FunctionRef {
                name: op.into(),
                attrs: attrs.clone(),
            }],
        };
        Ok(Self::Branches(Branches::new(op, attrs, functions)))
    }

    /// The function that is called, if that is all that the op does.
    pub(super) fn callee(&self) -> Option<&FunctionRef> {
        match self {
            Self::Branches(branches) => branches.callee(),
            Self::Loop(_) => None,
        }
    }

    /// The function that the library names as the gradient of the callee.
    pub(super) fn given_gradient(&self, nest: Nest<'_>) -> Option<FunctionRef> {
        given_gradient(nest, self.callee()?)
    }
}

pub(super) fn given_gradient(nest: Nest<'_>, function: &FunctionRef) -> Option<FunctionRef> {
    Some(FunctionRef {
        name: nest.outer.functions().gradient(&function.name)?.into(),
        attrs: function.attrs.clone(),
    })
}

/// What is known of a tensor that is passed to a function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Fact {
    pub(super) dtype: DType,
    pub(super) shape: PartialShape,
    /// The type and shape of a variable's value.
    pub(super) value: Option<(DType, PartialShape)>,
}

impl Fact {
    pub(super) fn new(dtype: DType, shape: PartialShape) -> Self {
        let value = None;
        Self {
            dtype,
            shape,
            value,
        }
    }

    pub(super) fn unknown(dtype: DType) -> Self {
        Self::new(dtype, PartialShape::unknown())
    }

    pub(super) fn of(emitter: &dyn Emitter, value: Value) -> Self {
        let dtype = emitter.dtype(value);
        let contents = (dtype == DType::Resource).then(|| emitter.contents(value));
        let first = contents.and_then(|contents| contents.into_iter().next());
        Self {
            dtype,
            shape: emitter.shape(value),
            value: first.and_then(|content| Some((content.dtype?, content.shape))),
        }
    }

    pub(super) fn contents(&self) -> Vec<Content> {
        let value = self.value.iter().cloned();
        value
            .map(|(dtype, shape)| Content::new(dtype, shape))
            .collect()
    }

    /// The type of the tensor's gradient.
    pub(super) fn gradient_type(&self) -> DType {
        match self.dtype {
            DType::Resource => self.value.as_ref().map_or(DType::F32, |value| value.0),
            dtype => dtype,
        }
    }
}

/// The types of the parts of a gradient.
pub(super) type Form = Gradient<DType>;

/// All that the gradient of an op depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    op: String,
    attrs: Attrs,
    pub(super) inputs: Vec<Fact>,
    pub(super) wanted: Vec<bool>,
    /// The gradients of the outputs.
    pub(super) given: Vec<Option<Form>>,
}

impl Question {
    pub(super) fn new(op: &Backward<'_>) -> Self {
        let emitter = op.builder().emitter();
        let input = |&value: &Value| {
            let mut fact = Fact::of(emitter, value);
            // A tape knows every size, and would have functions derived anew for each batch.
            if let (None, Some(rank)) = (emitter.nesting(), fact.shape.rank()) {
                fact.shape = PartialShape::new(vec![None; rank]);
            }
            fact
        };
        let form = |i| op.given(i).map(|gradient| gradient.map(Term::dtype));
        Self {
            op: op.name().to_owned(),
            attrs: op.attrs().clone(),
            inputs: op.forward().inputs.iter().map(input).collect(),
            wanted: (0..op.input_count()).map(|i| op.wants(i)).collect(),
            given: (0..op.output_count()).map(form).collect(),
        }
    }
}

/// An argument or a result of a function, or an input or an output of its op.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Input(usize),
    Output(usize),
}

/// The first value of a variable that is added to a loop.
#[derive(Clone, Copy)]
pub(super) enum Start {
    Zero,
    EmptyList(DType),
}

impl Start {
    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Zero => DType::I32,
            Self::EmptyList(_) => DType::Variant,
        }
    }

    pub(super) fn emit<'a>(self, builder: &'a Builder<'a>) -> Term<'a> {
        let Self::EmptyList(dtype) = self else {
            return builder.int(0);
        };
        let (any_shape, any_length) = (builder.int(-1), builder.int(-1));
        let call = builder
            .call("EmptyTensorList")
            .inputs(&[any_shape, any_length]);
        call.attr("element_dtype", dtype).output()
    }
}

/// An op that does what another does, and returns more.
#[derive(Clone)]
pub(super) struct Extension {
    pub(super) op: String,
    pub(super) attrs: Attrs,
    /// The inputs that follow the other op's.
    pub(super) starts: Vec<Start>,
}

impl Extension {
    /// Puts it in place of the op that made `output`. Returns its further inputs, and all outputs.
    pub(super) fn apply(&self, emitter: &dyn Emitter, output: Value) -> Result<(Values, Values)> {
        let builder = Builder::new(emitter);
        let starts = self
            .starts
            .iter()
            .map(|start| start.emit(&builder).checked());
        let starts: Values = starts.collect::<Result<_>>()?;
        let outputs = emitter.extend(output, &self.op, &self.attrs, &starts)?;
        Ok((starts, outputs))
    }
}

/// Sets the types of an op's outputs in `attr`, and keeps its `output_shapes` as long.
pub(super) fn with_outputs(attrs: &Attrs, attr: &str, dtypes: Vec<DType>) -> Attrs {
    let mut attrs = attrs.clone();
    if let Some(AttrValue::Shapes(shapes)) = attrs.get("output_shapes") {
        let mut shapes = shapes.to_vec();
        shapes.resize(dtypes.len(), PartialShape::unknown());
        attrs = attrs.with("output_shapes", shapes);
    }
    attrs.with(attr, dtypes)
}

/// The shape of a tensor's gradient.
pub(super) fn gradient_shape(tensor: Term<'_>) -> Term<'_> {
    match tensor.dtype() {
        DType::Resource => tensor.map("VariableShape"),
        _ => tensor.shape(),
    }
}

/// A zero gradient of a given type, which a variable's handle may not tell.
pub(super) fn zeros(tensor: Term<'_>, dtype: DType) -> Term<'_> {
    match tensor.dtype() {
        DType::Resource => gradient_shape(tensor).with("Fill", tensor.builder().number(0.0, dtype)),
        _ => tensor.zeros_like(),
    }
}

/// A zero gradient as row slices: the values, the indices and the shape.
pub(super) fn no_rows(tensor: Term<'_>, dtype: DType) -> [Term<'_>; 3] {
    let (builder, shape) = (tensor.builder(), gradient_shape(tensor));
    let row = builder.apply(
        "Slice",
        &[shape, builder.vector(&[1]), builder.vector(&[-1])],
    );
    let sizes = builder.call("ConcatV2").list([builder.vector(&[0]), row]);
    let sizes = sizes.input(builder.int(0)).output();
    let values = sizes.with("Fill", builder.number(0.0, dtype));
    [values, builder.vector::<i64>(&[]), shape]
}
