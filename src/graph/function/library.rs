//! A set of functions, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_proto::{FunctionDefLibrary, GradientDef, RegisteredGradient};
use millrace_tensor::{Result, ensure, error};

use crate::{Function, OpRegistry, OpSignature};

/// Functions and the names of their gradients. A clone is cheap, and does not see later changes.
#[derive(Clone, Debug, Default)]
pub struct FunctionLibrary(Arc<Contents>);

#[derive(Clone, Debug, Default)]
struct Contents {
    functions: BTreeMap<Arc<str>, Arc<Function>>,
    gradients: BTreeMap<String, String>,
    registered_gradients: Vec<RegisteredGradient>,
}

impl FunctionLibrary {
    /// The function called `name`.
    pub fn get(&self, name: &str) -> Option<&Arc<Function>> {
        self.0.functions.get(name)
    }

    /// Like [`FunctionLibrary::get`], for a function that is called, and so must be there.
    pub fn require(&self, name: &str) -> Result<&Arc<Function>> {
        (self.get(name)).ok_or_else(|| error!(NotFound, "Function {name} is not defined"))
    }

    /// The functions, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Function>> {
        self.0.functions.values()
    }

    /// Whether there are no functions.
    pub fn is_empty(&self) -> bool {
        self.0.functions.is_empty()
    }

    /// The signature of what a node with this `op` runs: an op, or else a function.
    pub fn signature(&self, op: &str, ops: &OpRegistry) -> Result<Arc<OpSignature>> {
        ops.signature(op)
            .or_else(|error| self.get(op).ok_or(error)?.signature().cloned())
    }

    /// Adds a function. Its name must not be an op's, nor that of a different function.
    pub fn add(&mut self, function: Arc<Function>, ops: &OpRegistry) -> Result<()> {
        let name = function.name().clone();
        if let Some(known) = self.get(&name) {
            ensure!(
                known.is_same_as(&function)?,
                "Cannot add function '{name}': a different function has that name"
            );
            return Ok(());
        }
        ensure!(
            !ops.contains(&name),
            "Cannot add function '{name}': an op has that name"
        );
        Arc::make_mut(&mut self.0).functions.insert(name, function);
        Ok(())
    }

    /// Removes a function, and the name of its gradient.
    pub fn remove(&mut self, name: &str) -> Result<()> {
        ensure!(
            self.get(name).is_some(),
            "Tried to remove non-existent function '{name}'."
        );
        let contents = Arc::make_mut(&mut self.0);
        contents.functions.remove(name);
        contents.gradients.remove(name);
        Ok(())
    }

    /// This library, with the functions of `other` added or put in place of its own.
    pub(crate) fn overridden_by(&self, other: &Self) -> Self {
        let mut all = self.clone();
        (Arc::make_mut(&mut all.0).functions).extend(other.0.functions.clone());
        all
    }

    /// The name of the function that computes the gradient of `function`.
    pub fn gradient(&self, function: &str) -> Option<&str> {
        self.0.gradients.get(function).map(String::as_str)
    }

    /// The name of the function that was saved for nodes with this `_gradient_op_type`.
    pub fn registered_gradient(&self, op_type: &str) -> Option<&str> {
        let mut all = self.0.registered_gradients.iter();
        let found = all.find(|each| each.registered_op_type == op_type)?;
        Some(&found.gradient_func)
    }

    /// Names the gradient of `function`, which must not have another.
    pub fn set_gradient(&mut self, function: &str, gradient: &str) -> Result<()> {
        let known = self.gradient(function).unwrap_or(gradient);
        ensure!(
            known == gradient,
            "Cannot make '{gradient}' the gradient of '{function}', which has '{known}'"
        );
        Arc::make_mut(&mut self.0)
            .gradients
            .insert(function.to_owned(), gradient.to_owned());
        Ok(())
    }

    /// Adds the contents of a message. On failure some of them may have been added.
    pub(crate) fn add_proto(
        &mut self,
        library: &FunctionDefLibrary,
        ops: &OpRegistry,
    ) -> Result<()> {
        for encoded in &library.function {
            self.add(Arc::new(Function::from_encoded(encoded.clone())?), ops)?;
        }
        for GradientDef {
            function_name,
            gradient_func,
        } in &library.gradient
        {
            self.set_gradient(function_name, gradient_func)?;
        }
        let known = &mut Arc::make_mut(&mut self.0).registered_gradients;
        let new: Vec<_> = library
            .registered_gradients
            .iter()
            .filter(|each| !known.contains(each))
            .cloned()
            .collect();
        known.extend(new);
        Ok(())
    }

    /// The library as a message.
    pub fn to_proto(&self) -> FunctionDefLibrary {
        let gradient = |(function, gradient): (&String, &String)| GradientDef {
            function_name: function.clone(),
            gradient_func: gradient.clone(),
        };
        FunctionDefLibrary {
            function: self
                .iter()
                .map(|function| function.encoded().clone())
                .collect(),
            gradient: self.0.gradients.iter().map(gradient).collect(),
            registered_gradients: self.0.registered_gradients.clone(),
        }
    }
}
