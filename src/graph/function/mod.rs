//! Functions: subgraphs with a signature, which nodes call by name.

mod extract;
mod instantiate;
mod library;

use std::sync::Arc;

use bytes::Bytes;
use millrace_proto::{FunctionDef, FunctionDefSignature, Message, NodeDef, OpDefName, decode};
use millrace_tensor::{Result, ResultExt, error};
use once_cell::sync::OnceCell;

use crate::{AttrValue, Attrs, OpSignature};
pub use extract::FunctionSpec;
pub use instantiate::FunctionBody;
pub use library::FunctionLibrary;

/// A function. It stays an encoded `FunctionDef` until it is used, as most never are.
#[derive(Debug)]
pub struct Function {
    name: Arc<str>,
    encoded: Bytes,
    encoded_signature: Bytes,
    signature: OnceCell<Arc<OpSignature>>,
}

impl Function {
    /// Wraps an encoded `FunctionDef`, of which it reads only the name.
    pub fn from_encoded(encoded: Bytes) -> Result<Function> {
        let FunctionDefSignature { signature } = decode(encoded.clone())?;
        let OpDefName { name } = decode(signature.clone())?;
        let name = str::from_utf8(&name)
            .map_err(|cause| error!(InvalidArgument, "a function's name is not text: {cause}"))?;
        Ok(Function {
            name: name.into(),
            encoded,
            encoded_signature: signature,
            signature: OnceCell::new(),
        })
    }

    /// Wraps a `FunctionDef`.
    pub fn from_definition(definition: &FunctionDef) -> Result<Function> {
        Function::from_encoded(definition.encode_to_vec().into())
    }

    /// The name by which nodes call the function.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// The encoded `FunctionDef`.
    pub fn encoded(&self) -> &Bytes {
        &self.encoded
    }

    /// An encoded `FunctionDef` with nothing but the signature.
    pub(crate) fn stub(&self) -> Bytes {
        let signature = self.encoded_signature.clone();
        FunctionDefSignature { signature }.encode_to_vec().into()
    }

    /// What the function takes and gives.
    pub fn signature(&self) -> Result<&Arc<OpSignature>> {
        self.signature
            .get_or_try_init(|| OpSignature::decode(self.encoded_signature.clone()).map(Arc::new))
    }

    /// The attributes of the function itself, such as `_noinline`, not those of its signature.
    pub fn attrs(&self) -> Result<Attrs> {
        Attrs::decode(&self.definition()?.attr)
    }

    /// A copy in which the function's own attribute `name` has `value`.
    pub fn with_attr(&self, name: &str, value: AttrValue) -> Result<Function> {
        let mut definition = self.definition()?;
        definition.attr = Attrs::decode(&definition.attr)?
            .with(name, value)
            .encode()?;
        Function::from_definition(&definition)
    }

    /// Decodes the `FunctionDef`, but not yet its nodes.
    pub fn definition(&self) -> Result<FunctionDef> {
        decode(self.encoded.clone()).within(|| format!("function '{}'", self.name))
    }

    /// Whether the two mean the same, although writers put maps and nodes in any order.
    fn is_same_as(&self, other: &Function) -> Result<bool> {
        Ok(self.encoded == other.encoded || self.normal_form()? == other.normal_form()?)
    }

    fn normal_form(&self) -> Result<(FunctionDef, Vec<NodeDef>)> {
        let normalize = |attr: &mut Vec<Bytes>| -> Result<()> {
            *attr = Attrs::decode(attr)?.encode()?;
            Ok(())
        };
        let mut definition = self.definition()?;
        normalize(&mut definition.attr)?;
        definition
            .arg_attr
            .values_mut()
            .try_for_each(|arg| normalize(&mut arg.attr))?;
        let mut nodes = definition
            .node_def
            .drain(..)
            .map(decode)
            .collect::<Result<Vec<NodeDef>>>()?;
        for node in &mut nodes {
            normalize(&mut node.attr)?;
            node.experimental_debug_info = None;
        }
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok((definition, nodes))
    }
}
