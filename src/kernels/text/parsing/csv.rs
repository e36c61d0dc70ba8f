//! Records of delimited fields, as columns.

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup};
use millrace_graph::ShapeContext;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{
    PartialShape, Result, ResultExt, TString, Tensor, bail, ensure, to_size, with_element,
};

use super::FromText;
use crate::each::quoted;

pub(super) fn register(registry: &mut Registry) {
    registry.op("DecodeCSV").shape(shapes).kernel(prepare);
}

fn check_default(shape: &PartialShape) -> Result<()> {
    ensure!(
        matches!(shape.dims(), None | Some([] | [None | Some(0 | 1)])),
        "a field's default must be one value or none, but has shape {shape}"
    );
    Ok(())
}

fn shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    (1..cx.input_count()).try_for_each(|input| check_default(cx.shape(input)))?;
    Ok(vec![cx.shape(0).clone(); cx.output_count()])
}

struct Csv {
    delimiter: u8,
    has_quotes: bool,
    /// What stands for a missing value, besides nothing.
    missing: Vec<u8>,
    /// The fields to keep, in rising order; all if it is empty.
    selected: Vec<usize>,
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let &[delimiter] = attrs.bytes("field_delim")? else {
        bail!(InvalidArgument, "field_delim must be one byte");
    };
    let selected = attrs.ints("select_cols")?;
    ensure!(
        selected.is_empty() || selected.len() == setup.outputs().len(),
        "select_cols must have one index for each output"
    );
    ensure!(
        selected.is_sorted_by(|a, b| a < b),
        "select_cols must be strictly increasing"
    );
    Ok(Box::new(Csv {
        delimiter,
        has_quotes: attrs.bool("use_quote_delim")?,
        missing: attrs.bytes("na_value")?.to_vec(),
        selected: (selected.iter().copied().map(to_size)).collect::<Result<_>>()?,
    }))
}

/// Stores a field, or the default if there is none, in a row of a column.
type Store<'a> = Box<dyn FnMut(usize, Option<&[u8]>) -> Result<()> + 'a>;

fn store<'a, T: FromText>(column: &'a mut Tensor, default: &'a Tensor) -> Result<Store<'a>> {
    let (values, default) = (column.values_mut::<T>()?, default.values::<T>()?.first());
    Ok(Box::new(move |row, field| match (field, default) {
        (Some(text), _) => T::from_text(text).map(|value| values[row] = value),
        (None, Some(default)) => values[row].assign(default),
        (None, None) => bail!(InvalidArgument, "it is required but missing"),
    }))
}

impl Csv {
    /// Calls `visit` with each selected field. `spare` holds a field while it loses its quotes.
    fn split(
        &self,
        record: &[u8],
        spare: &mut Vec<u8>,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut rest, mut selected) = (record, self.selected.iter().peekable());
        for index in 0.. {
            while let [b'\n' | b'\r', after @ ..] = rest {
                rest = after;
            }
            let is_over = rest.is_empty();
            if is_over && record.last() != Some(&self.delimiter) {
                break;
            }
            let field = match rest {
                [b'"', ..] if self.has_quotes => self.quoted_field(&mut rest, spare)?,
                _ => self.plain_field(&mut rest)?,
            };
            if self.selected.is_empty() || selected.next_if_eq(&&index).is_some() {
                visit(field)?;
            }
            if is_over || !self.selected.is_empty() && selected.peek().is_none() {
                break;
            }
        }
        Ok(())
    }

    fn plain_field<'a>(&self, rest: &mut &'a [u8]) -> Result<&'a [u8]> {
        let stops = |&byte: &u8| {
            byte == self.delimiter
                || matches!(byte, b'\n' | b'\r')
                || byte == b'"' && self.has_quotes
        };
        let (field, after) = rest.split_at(rest.iter().position(stops).unwrap_or(rest.len()));
        ensure!(
            after.first().is_none_or(|&byte| byte == self.delimiter),
            "Unquoted fields cannot have quotes/CRLFs inside"
        );
        *rest = after.get(1..).unwrap_or_default();
        Ok(field)
    }

    fn quoted_field<'a>(&self, rest: &mut &[u8], field: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        field.clear();
        loop {
            let inside = &rest[1..];
            let Some(end) = memchr::memchr(b'"', inside) else {
                bail!(InvalidArgument, "a quoted field has no closing quote");
            };
            field.put_all(&inside[..end])?;
            *rest = &inside[end + 1..];
            match rest.first() {
                None => return Ok(field),
                Some(&byte) if byte == self.delimiter => {
                    *rest = &rest[1..];
                    return Ok(field);
                }
                Some(b'"') => field.put(b'"')?,
                Some(_) => bail!(InvalidArgument, "a quote inside a field must be doubled"),
            }
        }
    }
}

impl Kernel for Csv {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let defaults = inputs.iter().skip(1);
        let mut columns = (defaults.clone())
            .map(|default| cx.alloc(default.dtype(), inputs[0].shape()))
            .collect::<Result<Vec<_>>>()?;
        let mut stores = (columns.iter_mut().zip(defaults))
            .map(|(column, default)| {
                check_default(&default.shape().into())?;
                with_element!(default.dtype(), [f32, f64, i32, i64, TString], T => {
                    store::<T>(column, default)
                })
            })
            .collect::<Result<Vec<_>>>()?;
        let (wanted, mut spare) = (stores.len(), Vec::new());
        for (row, record) in inputs[0].values::<TString>()?.iter().enumerate() {
            let place = || format!("record {row}, {}", quoted(record.as_bytes()));
            // A wrong count is reported first, since a wrong delimiter also spoils the fields.
            let (mut count, mut stored) = (0, Ok(()));
            let split = self.split(record.as_bytes(), &mut spare, |field| {
                if let (Ok(()), Some(store)) = (&stored, stores.get_mut(count)) {
                    let field = Some(field).filter(|f| !f.is_empty() && **f != self.missing);
                    stored = store(row, field).within(|| format!("field {count}"));
                }
                count += 1;
                Ok(())
            });
            split.within(place)?;
            ensure!(
                count == wanted,
                "Expect {wanted} fields but have {count} in {}",
                place()
            );
            stored.within(place)?;
        }
        drop(stores);
        Ok(columns.into_iter().collect())
    }
}
