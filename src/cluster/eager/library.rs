//! What functions refer to, and which of them another task has been given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_exec::{DeviceSpec, Runtime};
use millrace_graph::{Attrs, Function};
use millrace_proto::{NodeDef, decode};
use millrace_tensor::Result;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::link::Link;
use super::member::Call;
use super::wait::Limits;
use crate::messages::eager::queue_item::Item;
use crate::messages::eager::{RegisterFunctionOp, RemoveFunctionOp};

/// A function with all that it calls, directly or not.
#[derive(Default)]
pub(super) struct Closure {
    functions: BTreeMap<Arc<str>, Arc<Function>>,
    /// What their nodes ask for.
    pub(super) devices: BTreeSet<DeviceSpec>,
}

impl Closure {
    pub(super) fn of(root: &Arc<Function>, runtime: &Runtime) -> Result<Self> {
        let (library, ops) = (runtime.library(), runtime.registry().ops());
        let (mut closure, mut pending) = (Self::default(), vec![root.clone()]);
        while let Some(function) = pending.pop() {
            let name = function.name().clone();
            if closure.functions.insert(name, function.clone()).is_some() {
                continue;
            }
            for encoded in function.definition()?.node_def {
                let node: NodeDef = decode(encoded)?;
                closure.devices.extend(DeviceSpec::parse(&node.device));
                let mut names = named_functions(&Attrs::decode(&node.attr)?);
                names.push(node.op.into());
                // What is missing is reported where it is needed, which may be nowhere.
                let called = names.iter().filter(|name| !ops.contains(name));
                pending.extend(called.filter_map(|name| library.get(name)).cloned());
            }
        }
        Ok(closure)
    }
}

/// The functions that attributes name, also as attributes of one another.
fn named_functions(attrs: &Attrs) -> Vec<Arc<str>> {
    let (mut names, mut pending) = (Vec::new(), vec![attrs]);
    while let Some(attrs) = pending.pop() {
        for function in attrs.iter().flat_map(|(_, value)| value.function_refs()) {
            names.push(function.name.clone());
            pending.push(&function.attrs);
        }
    }
    names
}

/// The closures of a context's functions, each made on first use.
#[derive(Default)]
pub(super) struct Closures(Mutex<FxHashMap<Arc<str>, Arc<Closure>>>);

impl Closures {
    /// One for each function that an op is or names.
    pub(super) fn of_call(&self, call: &Call, runtime: &Runtime) -> Result<Vec<Arc<Closure>>> {
        let mut names = named_functions(&call.attrs);
        names.extend(call.is_function.then(|| call.name.clone()));
        names.retain(|name| !runtime.registry().ops().contains(name));
        names.iter().map(|name| self.get(name, runtime)).collect()
    }

    fn get(&self, name: &Arc<str>, runtime: &Runtime) -> Result<Arc<Closure>> {
        let mut known = self.0.lock();
        if let Some(closure) = known.get(name) {
            return Ok(closure.clone());
        }
        let function = runtime.library().require(name)?.clone();
        let closure = Arc::new(Closure::of(&function, runtime)?);
        known.insert(name.clone(), closure.clone());
        Ok(closure)
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

#[derive(Default)]
struct State {
    /// What the task has.
    functions: FxHashMap<Arc<str>, Arc<Function>>,
    /// Those of them that the context has lost since.
    stale: FxHashSet<Arc<str>>,
}

/// The functions that a link's task has been given. Each is sent when an op there first needs it.
#[derive(Default)]
pub(super) struct Registered {
    state: Mutex<State>,
    /// Held while the task is told of a change, so that no op overtakes it.
    telling: Mutex<()>,
}

impl Registered {
    pub(super) fn provide(&self, link: &Link, closure: &Closure, limits: Limits<'_>) -> Result<()> {
        if self.state.lock().missing(closure).is_empty() {
            return Ok(());
        }
        let _telling = self.telling.lock();
        let (stale, missing) = {
            let state = &mut *self.state.lock();
            let stale = std::mem::take(&mut state.stale);
            state.functions.retain(|name, _| !stale.contains(name));
            (stale, state.missing(closure))
        };
        let removals = stale.iter().map(|name| {
            let function_name = name.to_string();
            Item::RemoveFunction(RemoveFunctionOp { function_name })
        });
        let additions = missing.iter().map(|function| {
            Item::RegisterFunction(RegisterFunctionOp {
                function_def: function.encoded().clone(),
                ..RegisterFunctionOp::default()
            })
        });
        link.tell(removals.chain(additions).collect(), limits)?;
        let named = (missing.into_iter()).map(|function| (function.name().clone(), function));
        self.state.lock().functions.extend(named);
        Ok(())
    }

    /// Has the task drop these functions when it is next given any.
    pub(super) fn forget(&self, is_meant: impl Fn(&str) -> bool) {
        let State { functions, stale } = &mut *self.state.lock();
        stale.extend(functions.keys().filter(|name| is_meant(name)).cloned());
    }
}

impl State {
    fn missing(&self, closure: &Closure) -> Vec<Arc<Function>> {
        let lacks = |function: &&Arc<Function>| {
            !self.functions.contains_key(function.name()) || self.stale.contains(function.name())
        };
        closure.functions.values().filter(lacks).cloned().collect()
    }
}
