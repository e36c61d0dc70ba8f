//! What an op or a function takes and gives.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use millrace_proto::{OpDef, decode, op_def};
use millrace_tensor::{DType, Error, Result, bail, error, fallibly};
use smallvec::SmallVec;

use crate::attr::{AttrType, AttrValue, Attrs, Entry};

/// The most inputs or outputs of one node. An attribute sets the number, so it needs a bound
/// before anything is allocated for it.
pub const MAX_TENSORS: usize = 1 << 20;

/// The most outputs of all the nodes of one import, or of one run after inlining.
const MAX_GRAPH_TENSORS: usize = 1 << 23;

/// Refuses so many tensors in all, each of which is about to get a shape.
pub fn check_tensor_count(count: usize) -> Result<()> {
    if count > MAX_GRAPH_TENSORS {
        bail!(
            ResourceExhausted,
            "the nodes have {count} outputs in all; the limit is {MAX_GRAPH_TENSORS}"
        );
    }
    Ok(())
}

/// The inputs, outputs and attributes of an op or a function.
#[derive(Debug)]
pub struct OpSignature {
    /// The op's name, such as `MatMul`.
    pub name: Arc<str>,
    /// The input arguments, each one tensor or a list.
    pub inputs: Vec<ArgSignature>,
    /// The output arguments, each one tensor or a list.
    pub outputs: Vec<ArgSignature>,
    /// The attributes that every node of this op has.
    pub attrs: Vec<AttrSignature>,
    /// Whether the op has effects, or results that depend on more than its inputs.
    pub is_stateful: bool,
    /// The first GraphDef version that no longer has the op.
    pub removed_in: Option<i32>,
    definition: Bytes,
}

/// One input or output argument.
#[derive(Debug)]
pub struct ArgSignature {
    /// The argument's name.
    pub name: String,
    /// Where its data types come from.
    pub dtype: ArgType,
    /// The int attribute that gives its length, if it is a list of one type.
    pub length_attr: Option<String>,
    /// Whether it is a reference to a variable's storage.
    pub is_ref: bool,
}

/// Where an argument's data types come from.
#[derive(Debug)]
pub enum ArgType {
    /// It always has this type.
    Fixed(DType),
    /// This attribute holds its type.
    Attr(String),
    /// This attribute holds a list of types, one for each of its tensors.
    ListAttr(String),
}

/// The definition of one attribute.
#[derive(Debug)]
pub struct AttrSignature {
    /// The attribute's name.
    pub name: Arc<str>,
    /// The type of its values.
    pub r#type: AttrType,
    /// Its value where a node gives none.
    pub default: Option<AttrValue>,
    /// The least value of an int, or the least length of a list.
    pub minimum: Option<i64>,
    /// The list of types or of strings that it may hold, if not all.
    pub allowed: Option<AttrValue>,
}

/// The types of a node's inputs or outputs, with each list argument spread out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlatTypes {
    dtypes: SmallVec<[DType; 4]>,
    /// Ends at the last reference, so it is nearly always empty.
    refs: Vec<bool>,
}

impl FlatTypes {
    /// The type of each tensor.
    pub fn dtypes(&self) -> &[DType] {
        &self.dtypes
    }

    /// Whether tensor `index` is a reference.
    pub fn is_ref(&self, index: usize) -> bool {
        self.refs.get(index) == Some(&true)
    }
}

impl OpSignature {
    /// Decodes an `OpDef` message.
    pub fn decode(definition: Bytes) -> Result<OpSignature> {
        let op: OpDef = decode(definition.clone())?;
        let context = |error: Error| error.within(format_args!("the signature of '{}'", op.name));
        let args = |args: Vec<op_def::ArgDef>| {
            args.into_iter()
                .map(ArgSignature::new)
                .collect::<Result<_>>()
                .map_err(context)
        };
        let attrs = op.attr.into_iter().map(AttrSignature::new);
        Ok(OpSignature {
            name: op.name.as_str().into(),
            inputs: args(op.input_arg)?,
            outputs: args(op.output_arg)?,
            attrs: attrs.collect::<Result<_>>().map_err(context)?,
            is_stateful: op.is_stateful,
            removed_in: op.deprecation.map(|deprecation| deprecation.version),
            definition,
        })
    }

    /// The encoded `OpDef`.
    pub fn definition(&self) -> &Bytes {
        &self.definition
    }

    /// The definition of the attribute `name`.
    pub fn attr(&self, name: &str) -> Option<&AttrSignature> {
        self.attrs.iter().find(|attr| &*attr.name == name)
    }

    /// Fills in the defaults that `attrs` lacks, and checks every value against its definition.
    ///
    /// Attributes that the op does not define are kept: a newer TensorFlow may have written them.
    pub fn complete_attrs(&self, attrs: &Attrs) -> Result<Attrs> {
        let mut defaults = Vec::new();
        for attr in &self.attrs {
            match (attrs.get(&attr.name), &attr.default) {
                (Some(value), _) => attr.check(value)?,
                (None, Some(default)) => defaults.push((attr.name.clone(), default.clone())),
                (None, None) => {
                    bail!(
                        InvalidArgument,
                        "missing attr '{}' of op {}",
                        attr.name,
                        self.name
                    );
                }
            }
        }
        Ok(if defaults.is_empty() {
            attrs.clone()
        } else {
            attrs.extended(defaults)
        })
    }

    /// Like [`Self::complete_attrs`], after taking types and lengths from `inputs`, which has the
    /// types of the tensors given to each input argument.
    pub fn infer_attrs(&self, attrs: &Attrs, inputs: &[impl AsRef<[DType]>]) -> Result<Attrs> {
        if inputs.len() != self.inputs.len() {
            bail!(
                InvalidArgument,
                "op {} takes {} inputs, but was given {}",
                self.name,
                self.inputs.len(),
                inputs.len()
            );
        }
        let mut inferred: Vec<Entry> = Vec::new();
        let mut infer = |name: &str, value: AttrValue| {
            let earlier = inferred
                .iter()
                .find(|entry| &*entry.0 == name)
                .map(|entry| &entry.1);
            match attrs.get(name).or(earlier) {
                None => inferred.push((name.into(), value)),
                Some(known) if *known == value => {}
                Some(known) => {
                    bail!(
                        InvalidArgument,
                        "inconsistent values for attr '{name}': {known} and {value}"
                    );
                }
            }
            Ok(())
        };
        for (arg, dtypes) in self.inputs.iter().zip(inputs) {
            arg.infer(dtypes.as_ref(), &mut infer)
                .map_err(|error| error.within(format_args!("input '{}'", arg.name)))?;
        }
        self.complete_attrs(&attrs.extended(inferred))
    }

    /// The types of the inputs of a node with the complete attributes `attrs`.
    pub fn input_types(&self, attrs: &Attrs) -> Result<FlatTypes> {
        flatten(&self.inputs, attrs)
    }

    /// The types of the outputs of a node with the complete attributes `attrs`.
    pub fn output_types(&self, attrs: &Attrs) -> Result<FlatTypes> {
        flatten(&self.outputs, attrs)
    }

    /// Refuses an op that graphs of version `producer` no longer have.
    pub(crate) fn check_available(&self, producer: i32) -> Result<()> {
        match self.removed_in {
            Some(version) if producer >= version => Err(error!(
                Unimplemented,
                "op {} is not available in GraphDef version {producer}: version {version} removed it",
                self.name
            )),
            _ => Ok(()),
        }
    }
}

fn flatten(args: &[ArgSignature], attrs: &Attrs) -> Result<FlatTypes> {
    let mut types = FlatTypes::default();
    for arg in args {
        let start = types.dtypes.len();
        let end = checked_count(start as i64 + arg.tensor_count(attrs)? as i64)?;
        // A few bytes can ask for this many, so here a graph meets the memory budget.
        if end > types.dtypes.capacity() {
            fallibly("a node's tensors", || types.dtypes.try_reserve(end - start))?;
        }
        match &arg.dtype {
            ArgType::Fixed(dtype) => types.dtypes.resize(end, *dtype),
            ArgType::Attr(name) => types.dtypes.resize(end, attrs.dtype(name)?),
            ArgType::ListAttr(name) => types.dtypes.extend_from_slice(attrs.dtypes(name)?),
        }
        if arg.is_ref {
            types.refs.resize(start, false);
            types.refs.resize(end, true);
        }
    }
    Ok(types)
}

fn checked_count(count: i64) -> Result<usize> {
    usize::try_from(count)
        .ok()
        .filter(|&count| count <= MAX_TENSORS)
        .ok_or_else(|| {
            error!(
                InvalidArgument,
                "a node can have 0 to {MAX_TENSORS} inputs or outputs, not {count}"
            )
        })
}

impl ArgSignature {
    fn new(arg: op_def::ArgDef) -> Result<ArgSignature> {
        let dtype = if !arg.type_list_attr.is_empty() {
            ArgType::ListAttr(arg.type_list_attr)
        } else if !arg.type_attr.is_empty() {
            ArgType::Attr(arg.type_attr)
        } else {
            ArgType::Fixed(DType::from_number(arg.r#type)?)
        };
        let length_attr = Some(arg.number_attr).filter(|name| !name.is_empty());
        Ok(ArgSignature {
            name: arg.name,
            dtype,
            length_attr,
            is_ref: arg.is_ref,
        })
    }

    /// Whether the argument is a list of tensors.
    pub fn is_list(&self) -> bool {
        self.length_attr.is_some() || matches!(self.dtype, ArgType::ListAttr(_))
    }

    /// How many tensors the argument has in a node with the attributes `attrs`.
    pub fn tensor_count(&self, attrs: &Attrs) -> Result<usize> {
        match (&self.dtype, &self.length_attr) {
            (ArgType::ListAttr(name), _) => Ok(attrs.dtypes(name)?.len()),
            (_, Some(name)) => checked_count(attrs.int(name)?),
            (_, None) => Ok(1),
        }
    }

    /// Which of a node's tensors belong to the argument `name`, if `args` has one.
    pub fn range(args: &[Self], name: &str, attrs: &Attrs) -> Result<Option<Range<usize>>> {
        let mut start = 0;
        for arg in args {
            let end = start + arg.tensor_count(attrs)?;
            if arg.name == name {
                return Ok(Some(start..end));
            }
            start = end;
        }
        Ok(None)
    }

    /// Tells `infer` the value of each attribute that follows from the argument's types.
    fn infer(
        &self,
        dtypes: &[DType],
        infer: &mut impl FnMut(&str, AttrValue) -> Result<()>,
    ) -> Result<()> {
        if let Some(name) = &self.length_attr {
            infer(name, AttrValue::Int(dtypes.len() as i64))?;
        } else if !self.is_list() && dtypes.len() != 1 {
            let count = dtypes.len();
            bail!(InvalidArgument, "expected one tensor, but got {count}");
        }
        match &self.dtype {
            ArgType::ListAttr(name) => infer(name, dtypes.to_vec().into()),
            ArgType::Attr(name) => dtypes
                .iter()
                .try_for_each(|&dtype| infer(name, dtype.into())),
            ArgType::Fixed(expected) => match dtypes.iter().find(|&dtype| dtype != expected) {
                Some(dtype) => Err(error!(
                    InvalidArgument,
                    "expected {expected}, but got {dtype}"
                )),
                None => Ok(()),
            },
        }
    }
}

impl AttrSignature {
    fn new(attr: op_def::AttrDef) -> Result<AttrSignature> {
        let r#type = AttrType::parse(&attr.r#type).ok_or_else(|| {
            error!(
                InvalidArgument,
                "attr '{}' has unknown type '{}'", attr.name, attr.r#type
            )
        })?;
        Ok(AttrSignature {
            name: attr.name.into(),
            r#type,
            default: attr.default_value.map(AttrValue::decode).transpose()?,
            minimum: attr.has_minimum.then_some(attr.minimum),
            allowed: attr
                .allowed_values
                .map(AttrValue::decode_allowed)
                .transpose()?,
        })
    }

    /// Checks the type of `value`, and that it is allowed and not below the minimum.
    pub fn check(&self, value: &AttrValue) -> Result<()> {
        let refuse = |expected: String| {
            let name = &self.name;
            Err(error!(
                InvalidArgument,
                "attr '{name}' must {expected}, but is {value}"
            ))
        };
        // A placeholder is checked once a function's caller has given it a value.
        if matches!(value, AttrValue::Placeholder(_)) {
            return Ok(());
        }
        // A few ops default to an unset type, meaning "none"; exported graphs spell that out.
        if matches!(value, AttrValue::Invalid(_)) && self.default.as_ref() == Some(value) {
            return Ok(());
        }
        if !value.has_type(self.r#type) {
            return refuse(format!("have type {}", self.r#type));
        }
        match (self.minimum, value, value.list_len()) {
            (Some(minimum), AttrValue::Int(value), _) if *value < minimum => {
                return refuse(format!("be at least {minimum}"));
            }
            (Some(minimum), _, Some(length)) if (length as i64) < minimum => {
                return refuse(format!("have at least {minimum} items"));
            }
            _ => {}
        }
        match &self.allowed {
            Some(allowed) if !is_allowed(value, allowed) => refuse(format!("be one of {allowed}")),
            _ => Ok(()),
        }
    }
}

fn is_allowed(value: &AttrValue, allowed: &AttrValue) -> bool {
    use AttrValue::{DType, DTypes, String, Strings};
    match (value, allowed) {
        (DType(one), DTypes(allowed)) => allowed.contains(one),
        (DTypes(list), DTypes(allowed)) => list.iter().all(|one| allowed.contains(one)),
        (String(one), Strings(allowed)) => allowed.contains(one),
        (Strings(list), Strings(allowed)) => list.iter().all(|one| allowed.contains(one)),
        _ => true,
    }
}
