//! The description of one call of an op or function.

mod inference;
mod record;
mod shapes;

use std::ffi::{CStr, CString};
use std::sync::Arc;

use inference::Known;
use millrace_exec::{Cancellation, Device, DeviceSpec};
use millrace_graph::{ArgSignature, AttrKind, AttrSignature, Attrs, OpSignature};
use millrace_tensor::{Code, DType, Error, Result, error};
pub use record::Attr;
use record::Record;
pub use shapes::InputFact;
use smallvec::SmallVec;

use crate::{CancellationManager, SharedHandle};

/// What one call added to the inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Argument {
    One,
    List(usize),
}

impl Argument {
    fn len(self) -> usize {
        match self {
            Self::One => 1,
            Self::List(len) => len,
        }
    }
}

/// A device that the caller asked for.
#[derive(Clone)]
pub(crate) struct Requested {
    /// As the caller spelled it.
    text: String,
    pub(crate) spec: DeviceSpec,
    canonical: CString,
}

/// An op being described; [`Context::new_op`](crate::Context::new_op) makes one. Describing it
/// checks little and allocates nothing, unless it is unusually large.
#[derive(Clone)]
pub struct Op {
    record: Record,
    /// These two outlast an execution, so that what was inferred can still be asked for.
    arguments: SmallVec<[Argument; 4]>,
    types: SmallVec<[DType; 16]>,
    pub(crate) inputs: SmallVec<[SharedHandle; 4]>,
    pub(crate) requested: Option<Box<Requested>>,
    /// Where it ran, if it has run and nothing was added since.
    ran_on: Option<&'static Device>,
    pub(crate) cancellation: Option<Arc<Cancellation>>,
    /// The first failure of a call that could not report it.
    fault: Option<Error>,
}

impl Op {
    #[inline]
    pub(crate) fn new(name: &str) -> Self {
        Self {
            record: Record::new(name),
            arguments: SmallVec::new(),
            types: SmallVec::new(),
            inputs: SmallVec::new(),
            requested: None,
            ran_on: None,
            cancellation: None,
            fault: None,
        }
    }

    /// Becomes `fresh` on `device`, without parsing that name again if it is the same as before.
    pub fn reset(&mut self, mut fresh: Self, device: &str) -> Result<()> {
        self.set_device(device)?;
        fresh.requested = self.requested.take();
        *self = fresh;
        Ok(())
    }

    /// The name of the op or function.
    pub fn name(&self) -> &str {
        self.record.op()
    }

    /// Asks for a device by a full or partial name, or with the empty name for none.
    pub fn set_device(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            self.requested = None;
        } else if self.requested.as_ref().is_none_or(|old| old.text != name) {
            let spec = DeviceSpec::parse(name)?;
            self.requested = Some(Box::new(Requested {
                text: name.to_owned(),
                canonical: CString::new(spec.to_string()).unwrap_or_default(),
                spec,
            }));
        }
        self.reopen();
        Ok(())
    }

    /// The device that it ran on, or else the one that was asked for, or else the empty name.
    pub fn device(&self) -> &CStr {
        let requested = self.requested.as_ref().map_or(c"", |r| &r.canonical);
        self.ran_on.map_or(requested, Device::name)
    }

    /// Lets `manager` stop the op while it loops or waits.
    pub fn set_cancellation(&mut self, manager: &CancellationManager) {
        self.cancellation = Some(manager.signal().clone());
    }

    /// Adds a tensor: an input argument, or the next item of one that is a list.
    #[inline]
    pub fn add_input(&mut self, input: SharedHandle) {
        self.add_input_type(input.dtype());
        self.inputs.push(input);
    }

    /// Adds an input without its value, which is enough to work out the attributes.
    #[inline]
    pub(crate) fn add_input_type(&mut self, dtype: DType) {
        self.reopen();
        self.arguments.push(Argument::One);
        self.types.push(dtype);
    }

    /// Adds an input argument that is a list.
    pub fn add_input_list(&mut self, inputs: impl ExactSizeIterator<Item = SharedHandle>) {
        self.reopen();
        self.arguments.push(Argument::List(inputs.len()));
        for input in inputs {
            self.types.push(input.dtype());
            self.inputs.push(input);
        }
    }

    /// The inputs, with lists flattened. Executing the op lets go of them.
    pub fn inputs(&self) -> &[SharedHandle] {
        &self.inputs
    }

    /// Sets an attribute, unless it has been set or inferred from an input already.
    #[inline]
    pub fn set_attr(&mut self, name: &str, value: Attr<'_>) -> Result<()> {
        self.record.push(self.arguments.len(), name, value)
    }

    /// Keeps an error for the op's execution to report.
    pub fn fail(&mut self, error: Error) {
        self.fault.get_or_insert(error);
    }

    /// The attributes that were set, or inferred from whole input arguments.
    pub fn given_attrs(&self, signature: &OpSignature) -> Result<Attrs> {
        Ok(self.known(signature)?.attrs())
    }

    /// Like [`Op::given_attrs`], with defaults for the others.
    pub fn attrs(&self, signature: &OpSignature) -> Result<Attrs> {
        let mut known = self.known(signature)?;
        known.add_defaults(signature);
        Ok(known.attrs())
    }

    /// How many tensors the argument called `name` has, among `args` of the op's signature.
    pub fn arg_len(
        &self,
        signature: &OpSignature,
        args: &[ArgSignature],
        name: &str,
    ) -> Result<usize> {
        let arg = (args.iter().find(|arg| arg.name == name)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "{} has no such argument: '{name}'",
                self.name()
            )
        })?;
        arg.tensor_count(&self.attrs(signature)?)
    }

    /// Every attribute, checked, on the premise that no more inputs will come.
    pub(crate) fn final_attrs(&self, signature: &OpSignature) -> Result<Attrs> {
        let mut known = self.known(signature)?;
        known.finish(signature, &self.types);
        let attrs = known.attrs();
        // TensorFlow misses a type when it looks for the kernel, and so with another code.
        let lacks_type = |attr: &AttrSignature| {
            attr.r#type.kind == AttrKind::DType
                && attr.default.is_none()
                && attrs.get(&attr.name).is_none()
        };
        (signature.complete_attrs(&attrs)).map_err(|error| {
            match signature.attrs.iter().any(lacks_type) {
                true => error.with_code(Code::NotFound),
                false => error,
            }
        })
    }

    pub(crate) fn input_types(&self) -> &[DType] {
        &self.types
    }

    /// Writes all that the op's prepared kernel depends on.
    #[inline]
    pub(crate) fn write_key(&self, cpu: u32, key: &mut Vec<u8>) {
        const LIST: u8 = 0;
        key.clear();
        key.extend_from_slice(self.record.bytes());
        key.push(record::END);
        let mut types = self.types.iter().map(|&dtype| dtype as u8);
        for &argument in &self.arguments {
            match argument {
                Argument::One => key.extend(types.next()),
                // No type has the number that brackets a list.
                Argument::List(len) => {
                    key.push(LIST);
                    key.extend(types.by_ref().take(len));
                    key.push(LIST);
                }
            }
        }
        if cpu != 0 {
            key.push(record::END);
            key.extend(cpu.to_ne_bytes());
        }
    }

    /// Fails if the description is faulty. An op that has run has no inputs until it gets new ones.
    #[inline]
    pub(crate) fn begin_execution(&mut self) -> Result<()> {
        self.reopen();
        self.check()
    }

    #[inline]
    pub(crate) fn end_execution(&mut self, device: &'static Device) {
        self.inputs.clear();
        self.ran_on = Some(device);
    }

    /// Has `execute` run the function `name` in the op's place, on the same inputs.
    pub(crate) fn execute_as(
        &mut self,
        name: &str,
        execute: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut other = Self::new(name);
        other.requested.clone_from(&self.requested);
        other.cancellation.clone_from(&self.cancellation);
        (self.inputs.iter()).for_each(|input| other.add_input(input.clone()));
        execute(&mut other)?;
        self.inputs.clear();
        self.ran_on = other.ran_on;
        Ok(())
    }

    #[inline]
    fn reopen(&mut self) {
        if self.ran_on.take().is_some() {
            self.arguments.clear();
            self.types.clear();
        }
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    fn known<'a>(&'a self, signature: &'a OpSignature) -> Result<Known<'a>> {
        self.check()?;
        Known::replay(self, signature)
    }
}
