//! The values at which kernels tend to break.
//!
//! Each is either small or far beyond the sweep's memory budget, so no valid case takes long.

use millrace_graph::{AttrSignature, AttrValue, FunctionLibrary, FunctionRef};
use millrace_proto::Bytes;
use millrace_tensor::{DType, PartialShape};

use crate::Choices;

pub(crate) fn huge(choices: &mut Choices) -> i64 {
    let (int, long) = (i32::MAX.into(), i64::MAX);
    choices.of([
        int,
        int,
        int + 1,
        1 << 32,
        1 << 40,
        1 << 61,
        1 << 62,
        long - 1,
        long,
        long,
    ])
}

pub(crate) fn int(choices: &mut Choices, old: i64) -> i64 {
    match choices.below(8) {
        0 => 0,
        1 => choices.of([-1, -1, -2, old.wrapping_neg()]),
        2 => choices.of([1, 2, 3, 5, 33, 255]),
        3 => old.wrapping_add(choices.of([-1, 1])),
        4 => -huge(choices) - choices.of([0, 1]),
        _ => huge(choices),
    }
}

pub(crate) fn real(choices: &mut Choices) -> f64 {
    let size = choices.of([
        0.0,
        1.0,
        1e-38,
        1e-10,
        3e9,
        1e19,
        3e38,
        1e308,
        f64::INFINITY,
        f64::NAN,
    ]);
    size * choices.of([1.0, 1.0, -1.0])
}

pub(crate) fn text(choices: &mut Choices, old: &[u8]) -> Vec<u8> {
    let at = choices.below(old.len());
    let mut new = old.to_vec();
    match choices.below(8) {
        0 => new.clear(),
        1 => new.truncate(at),
        2 => new.extend_from_slice(&old[at..]),
        3 | 4 if !old.is_empty() => new[at] = choices.of([0, 0x7f, 0x80, 0xff, old[at] ^ 1, b'.']),
        // A length or a size in a binary format.
        5 => (new[at..].iter_mut().zip([0xff, 0xff, 0xff, 0x7f])).for_each(|(to, from)| *to = from),
        // The same in a text, such as a slice's specification.
        6 => {
            let digit = old[at..].iter().position(u8::is_ascii_digit);
            let place = digit.map_or(at..at, |digit| at + digit..at + digit + 1);
            new.splice(place, int(choices, 1).to_string().into_bytes());
        }
        _ => {
            let odd = [
                "\0",
                "é\u{10ffff}",
                "{}%s%n",
                "...",
                "(",
                "\\",
                ",",
                "-",
                " ",
                "NCHW",
            ];
            new.splice(at..choices.of([at, old.len()]), choices.of(odd).bytes());
        }
    }
    new
}

/// Other sizes for a tensor. Only an empty one gets sizes that are huge.
pub(crate) fn dims(choices: &mut Choices, old: &[usize]) -> Vec<usize> {
    let (mut new, axis) = (old.to_vec(), choices.below(old.len()));
    match choices.below(10) {
        0 => new.clear(),
        1 => {
            new = vec![choices.of([
                0,
                1,
                old.iter().fold(1, |all, &size| size.saturating_mul(all)),
            ])]
        }
        2 => new.insert(choices.below(old.len() + 1), choices.of([0, 1, 1, 2])),
        3 => new.resize(choices.of([5, 6, 9, 33, 254]), 1),
        _ if old.is_empty() => new = vec![choices.of([0, 1, 2]); choices.of([1, 2])],
        4 => _ = new.remove(axis),
        5 => new[axis] = 0,
        6 => new[axis] = choices.of([1, old[axis] + 1, old[axis].saturating_sub(1)]),
        _ => {
            new.resize(old.len().max(2), 1);
            let other = (axis + 1 + choices.below(new.len() - 1)) % new.len();
            new[axis] = 0;
            new[other] = largest_fit(huge(choices) as usize, &new, other);
        }
    }
    new
}

/// `size`, or less if a shape with it at `axis` would overflow.
pub(crate) fn largest_fit(size: usize, dims: &[usize], axis: usize) -> usize {
    let others = dims.iter().enumerate().filter(|&(each, _)| each != axis);
    size.min(others.fold(isize::MAX as usize, |room, (_, &size)| room / size.max(1)))
}

fn shape(choices: &mut Choices, old: &PartialShape) -> PartialShape {
    let known = Vec::from_iter(old.dims().into_iter().flatten().map(|dim| dim.unwrap_or(1)));
    let mut new = Vec::from_iter(known.iter().copied().map(Some));
    let axis = choices.below(new.len());
    match choices.below(5) {
        0 => return PartialShape::unknown(),
        1 if !new.is_empty() => new[axis] = None,
        2 => new
            .splice(
                axis..new.len().min(axis + 1),
                [Some(huge(choices) as usize)],
            )
            .for_each(drop),
        3 => new = vec![Some(huge(choices) as usize); new.len().max(2)],
        _ => new = dims(choices, &known).into_iter().map(Some).collect(),
    }
    PartialShape::new(new)
}

/// Changes a list's length, one of its items, or the same in several.
fn list<T: Clone>(
    choices: &mut Choices,
    old: &[T],
    blank: T,
    change: impl Fn(&mut Choices, &T) -> T,
) -> AttrValue
where
    AttrValue: From<Vec<T>>,
{
    let (mut new, at) = (old.to_vec(), choices.below(old.len()));
    let item = change(choices, old.get(at).unwrap_or(&blank));
    match choices.below(10) {
        _ if old.is_empty() => new = vec![item; choices.of([1, 2, 4, 8])],
        0 => new.truncate(at),
        1 => new.push(old[at].clone()),
        2 => new.fill(item),
        // The spatial entries of a window.
        3 | 4 if old.len() > 2 => new[1..old.len() - 1].fill(item),
        _ => new[at] = item,
    }
    new.into()
}

/// Another value for an attribute, nearly always of its type.
pub(crate) fn attr(
    choices: &mut Choices,
    definition: &AttrSignature,
    old: &AttrValue,
    functions: &FunctionLibrary,
) -> AttrValue {
    use millrace_graph::AttrKind::{DType as Type, Float, Int, Shape, String};
    let string = |choices: &mut Choices, old: &Bytes| match &definition.allowed {
        Some(AttrValue::Strings(allowed)) => choices.any(allowed).unwrap_or_default(),
        _ => text(choices, old).into(),
    };
    let function = |choices: &mut Choices, _: &FunctionRef| {
        let mut names = Vec::from_iter(functions.iter().map(|function| &**function.name()));
        names.sort_unstable();
        FunctionRef::new(choices.any(&names).unwrap_or("absent"))
    };
    let dtype = |choices: &mut Choices, _: &DType| choices.any(DType::ALL).unwrap_or(DType::F32);
    let float = |choices: &mut Choices, _: &f32| real(choices) as f32;
    let int = |choices: &mut Choices, &old: &i64| int(choices, old);
    if choices.one_in(60) {
        return choices.of([AttrValue::EmptyList, AttrValue::Int(1), "text".into()]);
    }
    let unknown = PartialShape::unknown();
    match (old, definition.r#type.kind) {
        (AttrValue::Int(old), _) => int(choices, old).into(),
        (AttrValue::Float(old), _) => float(choices, old).into(),
        (AttrValue::Bool(old), _) => (!old).into(),
        (AttrValue::String(old), _) => string(choices, old).into(),
        (AttrValue::DType(old), _) => dtype(choices, old).into(),
        (AttrValue::Shape(old), _) => shape(choices, old).into(),
        (AttrValue::Function(old), _) => function(choices, old).into(),
        (AttrValue::Ints(old), _) => list(choices, old, 1, int),
        (AttrValue::Floats(old), _) => list(choices, old, 1.0, float),
        (AttrValue::Bools(old), _) => list(choices, old, false, |_, old| !old),
        (AttrValue::Strings(old), _) => list(choices, old, Bytes::new(), string),
        (AttrValue::DTypes(old), _) => list(choices, old, DType::F32, dtype),
        (AttrValue::Shapes(old), _) => list(choices, old, unknown, shape),
        (AttrValue::Functions(old), _) => list(choices, old, FunctionRef::new(""), function),
        (AttrValue::EmptyList, Int) => list(choices, &[], 1, int),
        (AttrValue::EmptyList, Float) => list(choices, &[], 1.0, float),
        (AttrValue::EmptyList, String) => list(choices, &[], Bytes::new(), string),
        (AttrValue::EmptyList, Type) => list(choices, &[], DType::F32, dtype),
        (AttrValue::EmptyList, Shape) => list(choices, &[], unknown, shape),
        (AttrValue::Tensor(old), _) => (old.tensor())
            .and_then(|old| crate::values::resized(&old, &dims(choices, old.shape())))
            .map_or(AttrValue::EmptyList, Into::into),
        _ => old.clone(),
    }
}
