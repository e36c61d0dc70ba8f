//! A mutable tensor that plans may freeze while nothing writes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_tensor::{DType, Error, Result, Shape, Tensor, error};
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::Constant;

/// After this many writes to a frozen value, planning around it is judged not to pay.
const MOST_THAWS: u32 = 2;

#[derive(Default)]
enum Content {
    #[default]
    Empty,
    Plain(Tensor),
    Frozen(Constant),
}

#[derive(Default)]
struct State {
    content: Content,
    /// Counts writes.
    version: u64,
    thaws: u32,
    /// Whether a [`HeldVariable`] has it to itself.
    is_held: bool,
}

/// The resource behind both resource variables and reference variables.
pub struct Variable {
    name: String,
    state: Mutex<State>,
    released: Condvar,
    all_thaws: Arc<AtomicU64>,
}

impl Variable {
    pub(crate) fn new(name: &str, all_thaws: Arc<AtomicU64>) -> Self {
        Self {
            name: name.into(),
            state: Mutex::default(),
            released: Condvar::new(),
            all_thaws,
        }
    }

    /// The name, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it has a value.
    pub fn is_initialized(&self) -> bool {
        !matches!(self.state().content, Content::Empty)
    }

    /// The current value. Later writes do not change it.
    pub fn read(&self) -> Result<Tensor> {
        self.value(&self.state())
    }

    /// Replaces the value, unless `check` refuses the old one's type and sizes.
    pub fn assign(
        &self,
        mut value: Tensor,
        check: impl FnOnce(DType, &Shape) -> Result<()>,
    ) -> Result<()> {
        if value.is_lent() {
            // The caller may want its memory back as soon as the run ends.
            value.make_unique()?;
        }
        let mut state = self.state();
        match &state.content {
            Content::Empty => {}
            Content::Plain(old) => check(old.dtype(), old.shape())?,
            Content::Frozen(old) => check(old.dtype(), old.shape())?,
        }
        self.note_write(&mut state);
        state.content = Content::Plain(value);
        Ok(())
    }

    /// Removes the value.
    pub fn clear(&self) {
        let mut state = self.state();
        self.note_write(&mut state);
        state.content = Content::Empty;
    }

    /// Changes the value in place, under the variable's lock.
    pub fn update<R>(&self, change: impl FnOnce(&mut Tensor) -> Result<R>) -> Result<R> {
        Self::update_all([self], |[value]| change(value))
    }

    /// Changes several variables at once, as an optimiser does. They must be distinct.
    pub fn update_all<const N: usize, R>(
        variables: [&Self; N],
        change: impl FnOnce([&mut Tensor; N]) -> Result<R>,
    ) -> Result<R> {
        // Locking in address order keeps two updates from waiting for each other.
        let mut order: [usize; N] = std::array::from_fn(|index| index);
        order.sort_unstable_by_key(|&index| std::ptr::from_ref(variables[index]));
        if let Some(pair) = order
            .windows(2)
            .find(|p| std::ptr::eq(variables[p[0]], variables[p[1]]))
        {
            let name = &variables[pair[0]].name;
            return Err(error!(
                InvalidArgument,
                "the variable {name} is updated twice by one op"
            ));
        }
        let mut states = [const { None }; N];
        for index in order {
            states[index] = Some(variables[index].state());
        }
        let mut values = SmallVec::<[&mut Tensor; N]>::new();
        for (variable, state) in variables.iter().zip(states.iter_mut().flatten()) {
            values.push(variable.writable(state)?);
        }
        change(
            values
                .into_inner()
                .map_err(|_| error!(Internal, "a variable was not locked"))?,
        )
    }

    /// Waits for each of `variables` and holds it, once however often it is named. The order is
    /// that of [`Variable::update_all`], so neither can deadlock with the other.
    pub fn hold_all(mut variables: Vec<Arc<Self>>) -> Vec<HeldVariable> {
        variables.sort_unstable_by_key(Arc::as_ptr);
        variables.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let hold = |variable: Arc<Self>| {
            variable.state().is_held = true;
            HeldVariable(variable)
        };
        variables.into_iter().map(hold).collect()
    }

    /// The value as a constant, unless there is none or it keeps being written.
    pub(crate) fn freeze(&self) -> Option<Constant> {
        let mut state = self.state();
        let constant = match &state.content {
            Content::Frozen(constant) => constant.clone(),
            Content::Plain(tensor) if state.thaws < MOST_THAWS => Constant::new(tensor.clone()),
            _ => return None,
        };
        state.content = Content::Frozen(constant.clone());
        Some(constant)
    }

    /// Whether `constant` is still its value.
    pub(crate) fn is_frozen_as(&self, constant: &Constant) -> bool {
        matches!(&self.state().content, Content::Frozen(current) if current.is(constant))
    }

    pub(crate) fn version(&self) -> u64 {
        self.state().version
    }

    /// Lets a variable that has gone quiet be frozen once more.
    pub(crate) fn forgive(&self) {
        self.state().thaws = MOST_THAWS - 1;
    }

    #[inline]
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        while state.is_held {
            self.released.wait(&mut state);
        }
        state
    }

    fn value(&self, state: &State) -> Result<Tensor> {
        match &state.content {
            Content::Empty => Err(self.uninitialized()),
            Content::Plain(tensor) => Ok(tensor.clone()),
            Content::Frozen(constant) => constant.tensor(),
        }
    }

    fn writable<'a>(&self, state: &'a mut State) -> Result<&'a mut Tensor> {
        if let Content::Frozen(constant) = &state.content {
            let tensor = constant.tensor()?;
            self.note_write(state);
            state.content = Content::Plain(tensor);
        }
        self.note_write(state);
        match &mut state.content {
            Content::Plain(tensor) => tensor.make_unique().map(|()| tensor),
            _ => Err(self.uninitialized()),
        }
    }

    fn note_write(&self, state: &mut State) {
        state.version += 1;
        if matches!(state.content, Content::Frozen(_)) {
            state.thaws += 1;
            self.all_thaws.fetch_add(1, Ordering::Release);
        }
    }

    fn uninitialized(&self) -> Error {
        let name = &self.name;
        error!(
            FailedPrecondition,
            "Could not find variable {name}: it is uninitialized or deleted"
        )
    }
}

/// A variable that everyone else waits for. Unlike a lock's guard, it borrows nothing and may be
/// dropped on any thread, which a plugin's kernel needs.
pub struct HeldVariable(Arc<Variable>);

impl HeldVariable {
    /// Whether it is this variable that is held.
    pub fn is(&self, variable: &Arc<Variable>) -> bool {
        Arc::ptr_eq(&self.0, variable)
    }

    /// The current value, which shares the variable's buffer.
    pub fn read(&self) -> Result<Tensor> {
        self.0.value(&self.0.state.lock())
    }

    /// Counts a write, and exchanges the value; `None` stands for no value.
    pub fn replace(&self, value: Option<Tensor>) -> Result<Option<Tensor>> {
        let mut state = self.0.state.lock();
        let old = match state.content {
            Content::Empty => None,
            _ => Some(self.0.value(&state)?),
        };
        self.0.note_write(&mut state);
        state.content = value.map_or(Content::Empty, Content::Plain);
        Ok(old)
    }
}

impl Drop for HeldVariable {
    fn drop(&mut self) {
        self.0.state.lock().is_held = false;
        self.0.released.notify_all();
    }
}
