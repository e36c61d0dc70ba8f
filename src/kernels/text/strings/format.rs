//! Strings from numbers and from whole tensors.

use std::borrow::Cow;

use memchr::memmem;
use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::printf::{Format, Notation};
use millrace_kernels_core::summarize::{shown_count, summarize_ends};
use millrace_kernels_core::{grow::Grow, shapes, types, widen};
use millrace_tensor::{
    Bool, Complex64, DType, Element, PartialShape, Result, TString, Tensor, bail, ensure,
};

use crate::each::{build, quoted};

/// The largest `width` and `precision`.
const WIDEST: i64 = 1_000_000;

pub(super) fn register(registry: &mut Registry) {
    use DType::*;
    let printable = &[
        F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Complex64, Complex128, Bool,
        String,
    ];
    registry
        .op("AsString")
        .types("T", printable)
        .shape(shapes::unchanged)
        .kernel(as_string);
    registry
        .op("StringFormat")
        .shape(shapes::scalars)
        .kernel(fill_template);
    for op in ["ShardedFilename", "ShardedFilespec"] {
        registry.op(op).shape(shard_name_shape).kernel(shard_name);
    }
}

fn format_of(attrs: &Attrs, dtype: DType) -> Result<Format> {
    let (width, precision) = (attrs.int("width")?, attrs.int("precision")?);
    ensure!(
        width.max(precision) <= WIDEST,
        "the width and precision are {width} and {precision}; the limit is {WIDEST}"
    );
    let notation = match (attrs.bool("scientific")?, attrs.bool("shortest")?) {
        (false, false) => Notation::Fixed,
        (true, false) => Notation::Scientific,
        (false, true) => Notation::Shortest,
        (true, true) => bail!(InvalidArgument, "scientific and shortest are both set"),
    };
    ensure!(
        dtype == DType::String
            || types::FLOATS_AND_COMPLEX.contains(&dtype)
            || precision < 0 && matches!(notation, Notation::Fixed),
        "precision, scientific and shortest do not apply to {dtype}"
    );
    let flag = match attrs.bytes("fill")? {
        [] => None,
        &[flag @ (b' ' | b'+' | b'-' | b'0' | b'#')] => Some(flag),
        other => bail!(
            InvalidArgument,
            "the fill must be one of ' ', '+', '-', '0' and '#', but is {}",
            quoted(other)
        ),
    };
    Ok(Format {
        flag,
        width: width.max(0) as usize,
        precision: precision.try_into().ok(),
        notation,
    })
}

fn as_string(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let format = format_of(setup.attrs(), setup.dtype(0))?;
    kernel(move |cx, inputs| {
        let input = &inputs[0];
        let text = match input.dtype() {
            DType::String if format.width == 0 => Ok(inputs.take(0)),
            DType::String => print_as(cx, input, 30, |out, text: &TString| {
                format.string(out, text.as_bytes())
            }),
            DType::Bool => print_as(cx, input, 20, |out, value: &Bool| {
                out.put_all(if value.get() { b"true" } else { b"false" })
            }),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => {
                print_as(cx, input, 40, |out, &value| format.unsigned(out, value))
            }
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
                print_as(cx, input, 40, |out, &value| format.signed(out, value))
            }
            DType::Complex64 | DType::Complex128 => {
                print_as(cx, input, 1000, |out, value: &Complex64| {
                    out.put(b'(')?;
                    format.float(out, value.re)?;
                    out.put(b',')?;
                    format.float(out, value.im)?;
                    out.put(b')')
                })
            }
            _ => print_as(cx, input, 500, |out, &value| format.float(out, value)),
        };
        Ok(text?.into())
    })
}

/// Converts the elements to `T`, which holds them exactly, and prints each.
fn print_as<T: Element>(
    cx: &Context<'_>,
    input: &Tensor,
    cost: usize,
    print: impl Fn(&mut Vec<u8>, &T) -> Result<()> + Sync,
) -> Result<Tensor> {
    let wide = widen::convert(cx, Cow::Borrowed(input), T::DTYPE)?;
    let values = wide.values::<T>()?;
    build(cx, input.shape(), cost, |at, out| print(out, &values[at]))
}

fn fill_template(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (template, mark) = (
        attrs.bytes("template")?.to_vec(),
        attrs.bytes("placeholder")?,
    );
    let shown = shown_count(attrs.int("summarize")?);
    ensure!(!mark.is_empty(), "the placeholder is empty");
    let gaps: Vec<_> = memmem::find_iter(&template, mark)
        .map(|start| start..start + mark.len())
        .collect();
    ensure!(
        gaps.len() == setup.input_count(),
        "the template has {} placeholders for {} inputs",
        gaps.len(),
        setup.input_count()
    );
    kernel(move |_, inputs| {
        let (mut text, mut done) = (Vec::new(), 0);
        for (gap, input) in gaps.iter().zip(inputs.iter()) {
            text.put_all(&template[done..gap.start])?;
            summarize_ends(input, shown, &mut text)?;
            done = gap.end;
        }
        text.put_all(&template[done..])?;
        Ok(Tensor::string(text)?.into())
    })
}

fn shard_name_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    for input in 0..cx.input_count() {
        cx.shape(input).with_rank::<0>()?;
    }
    shapes::scalars(cx)
}

fn shard_name(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let shard = match inputs.count() {
            3 => format!("{:05}", scalar(&inputs[1], "shard")?),
            _ => "?????".into(),
        };
        let count = scalar(&inputs[inputs.count() - 1], "num_shards")?;
        let mut name = Vec::new();
        name.put_all(inputs[0].text("basename")?)?;
        name.put_all(format!("-{shard}-of-{count:05}").as_bytes())?;
        Ok(Tensor::string(name)?.into())
    })
}
