//! Spoiling a valid case a little. Random arguments would nearly all fail the first check, so
//! several of these changes keep the inputs consistent with each other.

use millrace_graph::{ArgType, AttrValue};
use millrace_kernels::registry;
use millrace_tensor::{DType, TString, Tensor};

use crate::case::{Call, Case, Input};
use crate::values::{self, Number};
use crate::{Choices, extremes};

/// Makes up to three changes, mostly to the call under test. Some ops survive none.
pub(crate) fn mutate(case: &mut Case, choices: &mut Choices) {
    const MOST_TRIES: usize = 12;
    let mut wanted = choices.of([1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 0]);
    if choices.one_in(2) {
        widen_indices(&mut case.calls[case.target]);
    }
    for _ in 0..MOST_TRIES {
        if wanted == 0 {
            break;
        }
        let at = match choices.one_in(6) {
            true => choices.below(case.calls.len()),
            false => case.target,
        };
        let call = &mut case.calls[at];
        let changed = match choices.below(16) {
            0..=3 => change_attr(case, at, choices),
            4..=7 => change_elements(call, choices),
            8 | 9 => change_shape(call, choices),
            10 => change_size_everywhere(case, choices),
            11 | 12 => hollow(case, choices),
            13 => change_type(call, choices),
            14 => change_list_length(call, choices),
            _ => change_handle(case, at, choices),
        };
        wanted -= usize::from(changed.is_some());
    }
}

fn change_attr(case: &mut Case, at: usize, choices: &mut Choices) -> Option<()> {
    let call = &mut case.calls[at];
    // The signature alone would refuse one that disagrees with the inputs.
    let follows_inputs = |name: &str| {
        call.signature.inputs.iter().any(|arg| {
            matches!(&arg.dtype, ArgType::Attr(attr) | ArgType::ListAttr(attr) if attr == name)
                || arg.length_attr.as_deref() == Some(name)
        })
    };
    let attrs = call.signature.attrs.iter();
    let attr = choices.any(&Vec::from_iter(
        attrs.filter(|attr| !follows_inputs(&attr.name)),
    ))?;
    let value = extremes::attr(choices, attr, call.attrs.get(&attr.name)?, &case.functions);
    call.attrs = call.attrs.with(&attr.name, value);
    Some(())
}

fn any_value<'a>(call: &'a mut Call, choices: &mut Choices) -> Option<&'a mut Tensor> {
    let index = choices.below(call.values().count());
    call.values_mut().nth(index)
}

fn change_elements(call: &mut Call, choices: &mut Choices) -> Option<()> {
    let tensor = any_value(call, choices).filter(|tensor| !tensor.is_empty())?;
    let (any, len) = (choices.below(tensor.len()), tensor.len());
    if let Ok(strings) = tensor.values::<TString>() {
        let text = extremes::text(choices, strings[any].as_bytes());
        return values::set_text(tensor, any, &text).ok();
    }
    let number = match values::is_real(tensor.dtype()) {
        true => Number::Real(extremes::real(choices)),
        false => Number::Int(extremes::int(choices, values::get(tensor, any).int())),
    };
    let places = choices.of([any..any + 1, any..any + 1, len - 1..len, any..len, 0..len]);
    (places
        .into_iter()
        .try_for_each(|index| values::set(tensor, index, number)))
    .ok()
}

fn change_shape(call: &mut Call, choices: &mut Choices) -> Option<()> {
    let old = any_value(call, choices)?.clone();
    let (dims, with_twins) = (extremes::dims(choices, old.shape()), choices.one_in(2));
    for tensor in call.values_mut() {
        if tensor.address() == old.address() || (with_twins && tensor.shape() == old.shape()) {
            *tensor = values::resized(tensor, &dims).ok()?;
        }
    }
    Some(())
}

/// A size that occurs among the inputs of the call under test.
fn any_size(case: &Case, choices: &mut Choices) -> Option<usize> {
    let sizes = (case.calls[case.target].values()).flat_map(|value| value.shape().to_vec());
    choices.any(&Vec::from_iter(sizes))
}

fn is_index(tensor: &Tensor) -> bool {
    matches!(tensor.dtype(), DType::I32 | DType::I64)
}

/// Changes sizes in all inputs, and perhaps where short lists of integers repeat them.
fn replace_sizes(case: &mut Case, changes: &[(usize, usize)], choices: &mut Choices) {
    const LONGEST_LIST: usize = 8;
    let replaced = |old| {
        changes
            .iter()
            .find(|change| change.0 == old)
            .map(|change| change.1)
    };
    let (in_lists, of_lists) = (choices.one_in(2), choices.one_in(3));
    for tensor in case.calls.iter_mut().flat_map(Call::values_mut) {
        let is_list = is_index(tensor) && tensor.rank() <= 1 && tensor.len() <= LONGEST_LIST;
        if is_list && !of_lists {
            for index in (0..tensor.len()).filter(|_| in_lists) {
                if let Some(size) = replaced(values::get(tensor, index).int() as usize) {
                    _ = values::set(tensor, index, Number::Int(size as i64));
                }
            }
            continue;
        }
        let mut dims = tensor.shape().to_vec();
        for axis in 0..dims.len() {
            let size = replaced(dims[axis]).unwrap_or(dims[axis]);
            dims[axis] = extremes::largest_fit(size, &dims, axis);
        }
        if let Ok(resized) = values::resized(tensor, &dims) {
            *tensor = resized;
        }
    }
}

fn change_size_everywhere(case: &mut Case, choices: &mut Choices) -> Option<()> {
    let old = any_size(case, choices)?;
    let new = choices.of([0, 0, 0, 1, old.saturating_add(1), 67]);
    replace_sizes(case, &[(old, new)], choices);
    Some(())
}

/// Makes inputs empty along one axis and huge along others, so that they cost nothing to make, and
/// a loop over the huge axis never ends.
fn hollow(case: &mut Case, choices: &mut Choices) -> Option<()> {
    let huge = extremes::huge(choices) as usize;
    if choices.one_in(2) {
        let [empty, first, second] = [(); 3].map(|()| any_size(case, choices));
        let changes = [(empty?, 0), (first?, huge), (second?, 1 << 31)];
        replace_sizes(case, &changes[..choices.of([2, 2, 3])], choices);
        return Some(());
    }
    let call = &mut case.calls[case.target];
    let rank = Some(any_value(call, choices)?.rank()).filter(|&rank| rank > 1)?;
    let empty = choices.below(rank);
    let long = (empty + 1 + choices.below(rank - 1)) % rank;
    let flattens = choices.one_in(3);
    for tensor in call.values_mut().filter(|tensor| tensor.rank() == rank) {
        let mut dims = tensor.shape().to_vec();
        if flattens {
            dims.fill(1);
        }
        dims[empty] = 0;
        dims[long] = extremes::largest_fit(huge, &dims, long);
        *tensor = values::resized(tensor, &dims).ok()?;
    }
    Some(())
}

/// Sets a type attribute, and converts the inputs that follow it.
fn retype(call: &mut Call, name: &str, dtype: DType) -> Option<()> {
    call.attrs = call.attrs.with(name, dtype);
    for (arg, inputs) in call.signature.inputs.iter().zip(&mut call.inputs) {
        for input in inputs {
            if let (ArgType::Attr(attr), Input::Value(value)) = (&arg.dtype, input)
                && attr == name
            {
                *value = values::converted(value, dtype).ok()?;
            }
        }
    }
    Some(())
}

/// The types that an op's kernel takes for an attribute.
pub(crate) fn allowed_types(op: &str, attr: &str) -> Vec<DType> {
    let limits = registry().kernel_types(op).unwrap_or_default();
    let limit = limits.into_iter().find(|(name, _)| name == attr);
    limit.map_or_else(|| DType::ALL.to_vec(), |(_, types)| types)
}

/// Only 64-bit indices can come near 2^63.
fn widen_indices(call: &mut Call) {
    let signature = call.signature.clone();
    for attr in &signature.attrs {
        if call.attrs.get(&attr.name) == Some(&AttrValue::DType(DType::I32))
            && allowed_types(&signature.name, &attr.name).contains(&DType::I64)
        {
            retype(call, &attr.name, DType::I64);
        }
    }
}

fn change_type(call: &mut Call, choices: &mut Choices) -> Option<()> {
    let types = (call.attrs.iter()).filter(|(_, value)| matches!(value, AttrValue::DType(_)));
    let name = choices.any(&Vec::from_iter(types.map(|(name, _)| name.to_owned())))?;
    let dtype = choices.any(&allowed_types(&call.signature.name, &name))?;
    retype(call, &name, dtype)
}

fn change_list_length(call: &mut Call, choices: &mut Choices) -> Option<()> {
    let signature = call.signature.clone();
    let counted_by = |index: usize| match &signature.inputs[index].dtype {
        ArgType::ListAttr(name) => Some(name),
        _ => signature.inputs[index].length_attr.as_ref(),
    };
    let lists = Vec::from_iter((0..call.inputs.len()).filter(|&arg| counted_by(arg).is_some()));
    let chosen = choices.any(&lists)?;
    let (name, old) = (counted_by(chosen)?, call.inputs[chosen].len());
    let len = choices.of([0, old.checked_sub(1)?, old + 1, 17]);
    for arg in lists
        .into_iter()
        .filter(|&arg| counted_by(arg) == Some(name))
    {
        call.inputs[arg] = call.inputs[arg].iter().cycle().take(len).cloned().collect();
    }
    let value: AttrValue = match call.attrs.dtypes(name) {
        Ok(types) => Vec::from_iter(types.iter().copied().cycle().take(len)).into(),
        Err(_) => (len as i64).into(),
    };
    call.attrs = call.attrs.with(name, value);
    Some(())
}

/// Gives a call another handle of the case, or handles that hold nothing.
fn change_handle(case: &mut Case, at: usize, choices: &mut Choices) -> Option<()> {
    let (earlier, rest) = case.calls.split_at_mut(at);
    let inputs = rest[0].inputs.iter_mut().flatten();
    let mut edges = Vec::from_iter(inputs.filter(|input| matches!(input, Input::Output(..))));
    let chosen = choices.below(edges.len());
    let input = edges.get_mut(chosen)?;
    let Input::Output(call, index) = **input else {
        return None;
    };
    let dtype = *earlier[call].output_types().get(index)?;
    let others = earlier.iter().enumerate().filter_map(|(number, call)| {
        let index = call.output_types().iter().position(|&each| each == dtype)?;
        Some(Input::Output(number, index))
    });
    **input = match choices.one_in(2) {
        true => choices.any(&Vec::from_iter(others))?,
        false => Input::Value(Tensor::zeros(dtype, &extremes::dims(choices, &[1])).ok()?),
    };
    Some(())
}
