//! A plugin's access to the variables among its inputs.
//!
//! A plugin writes through plain pointers, so nobody else may read or freeze a variable meanwhile.
//! The first access therefore locks all the variables of the call, in the order in which every op
//! locks them. Whatever order the plugin then asks in, it cannot deadlock, and a lock that it
//! forgets ends with the call.

use std::sync::Arc;

use millrace_exec::{Handle, HeldVariable, Variable};
use millrace_tensor::{DType, Result, Shape, Tensor, bail, ensure, error};
use parking_lot::Mutex;

use crate::Call;
use crate::call::{aligned, is_aligned};

/// A plugin's way to fill its second tensor from its first; ours is used if there is none.
pub type CopyTensor<'a> = Option<&'a dyn Fn(&Tensor, &Tensor)>;

/// The variables among one call's inputs.
pub(crate) struct Variables {
    all: Vec<Arc<Variable>>,
    state: Mutex<Locks>,
}

#[derive(Default)]
struct Locks {
    held: Vec<Held>,
    /// How many [`VariableLock`]s there are.
    count: usize,
    /// Whether a buffer was handed out without one, so that the hold must last the call.
    lasts: bool,
}

struct Held {
    variable: HeldVariable,
    /// Whether the plugin has the buffer already, which is then shared but still its to write.
    is_exposed: bool,
}

/// Keeps a call's variables from all others, until it is dropped or the call ends.
pub struct VariableLock(Arc<Variables>);

impl Locks {
    fn acquire(&mut self, variables: &[Arc<Variable>]) {
        if self.held.is_empty() {
            let held = Variable::hold_all(variables.to_vec()).into_iter();
            self.held.extend(held.map(|variable| Held {
                variable,
                is_exposed: false,
            }));
        }
    }
}

impl Variables {
    fn lock(self: &Arc<Self>) -> VariableLock {
        let mut locks = self.state.lock();
        locks.count += 1;
        locks.acquire(&self.all);
        VariableLock(self.clone())
    }

    pub(crate) fn release(&self) {
        let mut locks = self.state.lock();
        locks.lasts = false;
        locks.held.clear();
    }
}

impl Drop for VariableLock {
    fn drop(&mut self) {
        let mut locks = self.0.state.lock();
        locks.count -= 1;
        if locks.count == 0 && !locks.lasts {
            locks.held.clear();
        }
    }
}

impl VariableLock {
    /// `work` must not call the plugin, which may come back here.
    fn with<R>(
        &self,
        variable: &Arc<Variable>,
        work: impl FnOnce(&mut Held) -> Result<R>,
    ) -> Result<R> {
        let mut locks = self.0.state.lock();
        locks.acquire(&self.0.all);
        let held = (locks.held.iter_mut()).find(|held| held.variable.is(variable));
        work(held.ok_or_else(|| error!(Internal, "{} is not an input", variable.name()))?)
    }

    fn read(&self, variable: &Arc<Variable>) -> Result<Tensor> {
        self.with(variable, |held| held.variable.read())
    }

    fn store(
        &self,
        variable: &Arc<Variable>,
        value: Option<Tensor>,
        is_exposed: bool,
    ) -> Result<()> {
        let old = self.with(variable, |held| {
            held.is_exposed = is_exposed;
            held.variable.replace(value)
        });
        old.map(drop)
    }

    /// The variable's own buffer, which is first copied if an earlier read or a plan shares it.
    fn expose(&self, variable: &Arc<Variable>, copy: CopyTensor<'_>) -> Result<Tensor> {
        let (value, is_writable) = self.with(variable, |held| {
            let value = held.variable.read()?;
            if held.is_exposed {
                return Ok((value, true));
            }
            held.variable.replace(None)?;
            held.is_exposed = value.is_unique() && is_aligned(&value);
            held.variable.replace(Some(value.clone()))?;
            Ok((value, held.is_exposed))
        })?;
        if is_writable {
            return Ok(value);
        }
        let value = copied(&value, copy)?;
        self.store(variable, Some(value.clone()), true)?;
        Ok(value)
    }
}

fn copied(source: &Tensor, copy: CopyTensor<'_>) -> Result<Tensor> {
    let is_opaque = matches!(source.dtype(), DType::Variant | DType::Resource);
    let Some(copy) = copy.filter(|_| !is_opaque) else {
        return source.copy();
    };
    let destination = Tensor::zeros(source.dtype(), source.shape())?;
    copy(&aligned(source.clone())?, &destination);
    Ok(destination)
}

/// Resource and reference variables alike.
impl Call {
    /// Locks the variables of these inputs.
    pub fn lock_variables(&self, inputs: &[i32]) -> Result<VariableLock> {
        (inputs.iter()).try_for_each(|&input| self.variable(input).map(drop))?;
        Ok(self.variables().lock())
    }

    /// The buffer of an input's variable, to write until the plugin's lock or else the call ends.
    pub fn variable_tensor(&self, input: i32, copy: CopyTensor<'_>) -> Result<Tensor> {
        let (variable, lock) = (self.variable(input)?, self.variables().lock());
        {
            let mut locks = lock.0.state.lock();
            locks.lasts |= locks.count == 1;
        }
        lock.expose(&variable, copy)
    }

    /// Gives an input's variable the value of another input.
    pub fn assign(
        &self,
        [input, value]: [i32; 2],
        validate_shape: bool,
        copy: CopyTensor<'_>,
    ) -> Result<()> {
        let (variable, mut value) = (self.variable(input)?, self.input(value)?);
        // The caller may want its memory back, and a referent is still the plugin's to write.
        if value.is_lent() || self.variables().state.lock().lasts {
            value = copied(&value, copy)?;
        }
        let lock = self.variables().lock();
        if let Ok(old) = lock.read(&variable) {
            check_fit(&variable, &old, &value, validate_shape)?;
        }
        lock.store(&variable, Some(value), false)
    }

    /// Lets `change` write an input's variable, given the value of another input.
    pub fn update(
        &self,
        [input, value]: [i32; 2],
        copy: CopyTensor<'_>,
        change: impl FnOnce(Tensor, Tensor),
    ) -> Result<()> {
        let (variable, value) = (self.variable(input)?, self.input(value)?);
        let lock = self.variables().lock();
        check_fit(&variable, &lock.read(&variable)?, &value, true)?;
        change(lock.expose(&variable, copy)?, value);
        Ok(())
    }

    /// A lasting name for an input's variable.
    pub fn variable_info(&self, input: i32) -> Result<VariableInfo> {
        Ok(VariableInfo {
            variable: self.variable(input)?,
            variables: self.variables().clone(),
            lock: None,
        })
    }

    /// A variable's value, if it has one, without counting a write.
    pub(crate) fn peek(&self, variable: &Arc<Variable>) -> Option<Tensor> {
        self.variables().lock().read(variable).ok()
    }

    fn variable(&self, input: i32) -> Result<Arc<Variable>> {
        let handle = self.raw_input(input)?;
        (handle.object().ok().and_then(Handle::share))
            .ok_or_else(|| error!(InvalidArgument, "input {input} is not a variable"))
    }

    fn variables(&self) -> &Arc<Variables> {
        self.variables.get_or_init(|| {
            let inputs = 0..self.node().inputs.dtypes().len() as i32;
            Arc::new(Variables {
                all: inputs.flat_map(|input| self.variable(input)).collect(),
                state: Mutex::default(),
            })
        })
    }
}

fn check_fit(variable: &Variable, old: &Tensor, new: &Tensor, same_shape: bool) -> Result<()> {
    ensure!(
        old.dtype() == new.dtype() && (!same_shape || old.shape() == new.shape()),
        "the variable {} is a {} of shape {}, and cannot take a {} of shape {}",
        variable.name(),
        old.dtype(),
        old.shape(),
        new.dtype(),
        new.shape()
    );
    Ok(())
}

/// Reference variables only.
impl Call {
    pub(crate) fn check_references(&self) -> Result<()> {
        let inputs = &self.node().inputs;
        for input in (0..inputs.dtypes().len()).filter(|&input| inputs.is_ref(input)) {
            let variable = self.variable(input as i32)?;
            if !variable.is_initialized() {
                let name = variable.name();
                bail!(
                    FailedPrecondition,
                    "Attempting to use uninitialized value {name}"
                );
            }
        }
        Ok(())
    }

    /// What a reference input refers to; an empty tensor if it has no value yet.
    pub(crate) fn referent(&self, input: i32) -> Result<Tensor> {
        let has_value = self.peek(&self.variable(input)?).is_some();
        match has_value {
            true => self.variable_tensor(input, None),
            false => Tensor::zeros(self.node().input(input)?.1, &[0]),
        }
    }

    /// Makes a reference output refer to what a reference input does. It does nothing for a resource
    /// handle, so that one kernel can serve both kinds of variable.
    pub fn forward_reference(&self, input: i32, output: i32) -> Result<()> {
        let (place, dtype) = self.node().input(input)?;
        match self.node().inputs.is_ref(place) {
            true => self.set_reference(output, dtype, self.raw_input(input)?),
            false if dtype == DType::Resource => Ok(()),
            false => Err(error!(InvalidArgument, "input {input} is not a reference")),
        }
    }

    /// Makes the first output refer to a new variable with this value, which must have `shape`.
    /// It is called `name`, or after the node if that is empty.
    pub fn create_temporary(&self, name: &str, shape: &Shape, value: Tensor) -> Result<()> {
        ensure!(
            value.shape() == shape,
            "a temporary variable of shape {shape} was allocated with shape {}",
            value.shape()
        );
        let name = Some(name).filter(|name| !name.is_empty());
        let name = name.unwrap_or(&self.node().name);
        let (variable, dtype) = (self.resources()?.new_variable(name), value.dtype());
        variable.assign(value, |_, _| Ok(()))?;
        self.set_reference(0, dtype, Handle::anonymous(name, variable).into_tensor()?)
    }

    /// Moves the value of the temporary variable `name`, to which `input` refers, to the first output.
    pub fn destroy_temporary(&self, input: i32, name: &str) -> Result<()> {
        let is_ref = self.node().inputs.is_ref(self.node().input(input)?.0);
        ensure!(is_ref, "input {input} is not a reference");
        let (variable, lock) = (self.variable(input)?, self.variables().lock());
        let Some(value) = (lock.read(&variable).ok()).filter(|_| variable.name() == name) else {
            bail!(NotFound, "there is no temporary variable {name}");
        };
        self.set_output(0, value)?;
        lock.store(&variable, None, false)
    }

    fn set_reference(&self, output: i32, dtype: DType, handle: Tensor) -> Result<()> {
        let (place, expected) = self.node().output(output)?;
        ensure!(
            self.node().outputs.is_ref(place) && expected == dtype,
            "output {output} is not a {dtype} reference"
        );
        self.put_output(place, handle);
        Ok(())
    }
}

/// One variable of a call. Once it has been locked or used, it stays locked until this is dropped.
pub struct VariableInfo {
    variable: Arc<Variable>,
    variables: Arc<Variables>,
    lock: Option<VariableLock>,
}

impl VariableInfo {
    /// Whether the two come from one call, and so can be locked together without a deadlock.
    pub fn shares_call_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.variables, &other.variables)
    }

    /// Locks the variable, if it is not locked yet.
    pub fn lock(&mut self) -> &VariableLock {
        self.lock.get_or_insert_with(|| self.variables.lock())
    }

    /// The variable's own buffer.
    pub fn tensor(&mut self) -> Result<Tensor> {
        let variable = self.variable.clone();
        self.lock().expose(&variable, None)
    }

    /// Gives the variable a new buffer of the same type and shape, for the plugin to fill.
    pub fn reallocate(&mut self, call: &Call) -> Result<()> {
        let (variable, lock) = (self.variable.clone(), self.lock());
        let old = lock.read(&variable)?;
        lock.store(
            &variable,
            Some(call.allocate(old.dtype(), old.shape())?),
            true,
        )
    }
}
