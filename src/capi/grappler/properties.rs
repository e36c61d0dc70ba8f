//! Inferred types, shapes and values.

use std::ffi::{c_char, c_int, c_uchar};
use std::sync::Arc;

use millrace_graph::{Excerpt, Output, Properties, Values};
use millrace_tensor::Result;

use super::item::TF_GrapplerItem;
use crate::boundary::{array, delete, guard, required, shared, text, write_items};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// What is known of the tensors of an item's graph. Until `TF_InferStatically`, every list is empty.
pub struct TF_GraphProperties {
    excerpt: Arc<Excerpt>,
    inferred: Option<Properties>,
    input_values: Values,
    output_values: Values,
}

#[derive(Clone, Copy)]
enum Side {
    Inputs,
    Outputs,
}

impl TF_GraphProperties {
    fn tensors(&self, side: Side, name: &str) -> Vec<Output> {
        (self.inferred.as_ref()).map_or(Vec::new(), |inferred| match side {
            Side::Inputs => inferred.inputs(name),
            Side::Outputs => inferred.outputs(name),
        })
    }

    fn describe(&self, side: Side, tensor: Output) -> Result<Vec<u8>> {
        let values = match side {
            Side::Inputs => self.input_values,
            Side::Outputs => self.output_values,
        };
        required(self.inferred.as_ref(), "graph_properties")?.describe(tensor, values)
    }
}

/// Makes properties for an item's graph. Free them with `TF_DeleteGraphProperties`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewGraphProperties(
    item: Option<&TF_GrapplerItem>,
) -> Option<Box<TF_GraphProperties>> {
    Some(Box::new(TF_GraphProperties {
        excerpt: item?.0.clone(),
        inferred: None,
        input_values: Values::None,
        output_values: Values::None,
    }))
}

/// Frees properties. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteGraphProperties(graph_properties: Option<Box<TF_GraphProperties>>) {
    delete(graph_properties)
}

/// Infers the shape of every tensor. A size that is not known is -1. A fed tensor may have any
/// shape, unless `assume_valid_feeds`. The last two flags add the values of `Const` nodes, and with
/// `aggressive_shape_inference` also the small values that follow from them.
#[unsafe(no_mangle)]
pub extern "C" fn TF_InferStatically(
    graph_properties: Option<&mut TF_GraphProperties>,
    assume_valid_feeds: c_uchar,
    aggressive_shape_inference: c_uchar,
    include_input_tensor_values: c_uchar,
    include_output_tensor_values: c_uchar,
    s: Option<&mut TF_Status>,
) {
    let values = |included| match (included, aggressive_shape_inference) {
        (0, _) => Values::None,
        (_, 0) => Values::Written,
        _ => Values::Computed,
    };
    guard(s, || {
        let properties = required(graph_properties, "graph_properties")?;
        properties.inferred = Some(properties.excerpt.properties(assume_valid_feeds != 0)?);
        properties.input_values = values(include_input_tensor_values);
        properties.output_values = values(include_output_tensor_values);
        Ok(())
    });
}

unsafe fn count(
    side: Side,
    known: *mut TF_GraphProperties,
    name: *const c_char,
    num_values: *mut c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes properties, a string and room for a number.
    guard(status, || unsafe {
        let tensors = shared(known, "graph_properties")?.tensors(side, text(name, "name")?);
        write_items(num_values, 1, "num_values", [tensors.len() as c_int])
    });
}

unsafe fn list(
    side: Side,
    known: *mut TF_GraphProperties,
    name: *const c_char,
    buffers: *mut *mut TF_Buffer,
    num_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes properties, a string and that many buffers.
    guard(status, || unsafe {
        let known = shared(known, "graph_properties")?;
        let tensors = known.tensors(side, text(name, "name")?);
        for (buffer, tensor) in array(buffers, num_values, "properties")?
            .iter()
            .zip(tensors)
        {
            required(buffer.as_mut(), "properties[i]")?.fill(&known.describe(side, tensor)?)?;
        }
        Ok(())
    });
}

/// Writes how many tensors the node `name` reads, which is 0 if there is no such node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputPropertiesListSize(
    graph_properties: *mut TF_GraphProperties,
    name: *const c_char,
    num_values: *mut c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the contract is the same.
    unsafe { count(Side::Inputs, graph_properties, name, num_values, status) }
}

/// Writes how many tensors the node `name` makes, which is 0 if there is no such node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOutputPropertiesListSize(
    graph_properties: *mut TF_GraphProperties,
    name: *const c_char,
    num_values: *mut c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the contract is the same.
    unsafe { count(Side::Outputs, graph_properties, name, num_values, status) }
}

/// Fills at most `num_values` empty buffers, each with the `OpInfo.TensorProperties` of one input
/// of the node `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputPropertiesList(
    graph_properties: *mut TF_GraphProperties,
    name: *const c_char,
    properties: *mut *mut TF_Buffer,
    num_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the contract is the same.
    unsafe {
        list(
            Side::Inputs,
            graph_properties,
            name,
            properties,
            num_values,
            status,
        )
    }
}

/// Like `TF_GetInputPropertiesList`, for the node's outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOutputPropertiesList(
    graph_properties: *mut TF_GraphProperties,
    name: *const c_char,
    properties: *mut *mut TF_Buffer,
    num_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the contract is the same.
    unsafe {
        list(
            Side::Outputs,
            graph_properties,
            name,
            properties,
            num_values,
            status,
        )
    }
}
