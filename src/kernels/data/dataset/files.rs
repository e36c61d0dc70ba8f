//! Datasets of the records in files. `buffer_size` only tunes how TensorFlow reads them.

use std::sync::Arc;

use millrace_files::{Compression, File};
use millrace_tensor::{Result, TString, Tensor, ensure};

use super::Cardinality::Unknown;
use super::{Operands, Ops, Recipe, cursor, recipe};
use crate::records::{self, Layout, Records};

pub(super) const OPS: Ops = &[
    ("FixedLengthRecordDataset", fixed_length),
    ("FixedLengthRecordDatasetV2", fixed_length),
    ("TFRecordDataset", tf_records),
    ("TFRecordDatasetV2", tf_records),
    ("TextLineDataset", lines),
];

/// The records of each file in turn. `open` gets the index of a file and its name. After an
/// error the next file is read, since what follows a bad record cannot be trusted.
fn each_file(
    names: Tensor,
    open: impl Fn(usize, &[u8]) -> Result<Records> + Send + Sync + 'static,
) -> Result<Recipe> {
    ensure!(
        names.rank() <= 1,
        "filenames must be a scalar or a vector, unlike {names:?}"
    );
    let open = Arc::new(open);
    recipe(Unknown, move |_| {
        let (open, names, mut indices) = (open.clone(), names.clone(), 0..names.len());
        let mut current: Option<Records> = None;
        cursor(move |cx, _| {
            loop {
                if let Some(mut records) = current.take()
                    && let Some((_, record)) = records()?
                {
                    current = Some(records);
                    return Ok(Some(vec![record]));
                }
                let Some(index) = indices.next() else {
                    return Ok(None);
                };
                cx.check_cancelled()?;
                current = Some(open(index, names.values::<TString>()?[index].as_bytes())?);
            }
        })
    })
}

fn compression(op: &mut Operands<'_>) -> Result<Compression> {
    Compression::from_name(&op.string("compression_type")?)
}

fn lines(op: &mut Operands<'_>) -> Result<Recipe> {
    let (names, compression) = (op.tensor()?, compression(op)?);
    op.at_least(0, "buffer_size")?;
    each_file(names, move |_, name| records::lines(name, compression))
}

fn tf_records(op: &mut Operands<'_>) -> Result<Recipe> {
    let (names, compression) = (op.tensor()?, compression(op)?);
    op.tunable(0, "buffer_size")?;
    let offsets = match op.remaining() {
        0 => <_>::default(),
        _ => op.tensor()?.ints()?,
    };
    ensure!(
        [0, names.len()].contains(&offsets.len()) && offsets.iter().all(|&offset| offset >= 0),
        "byte_offsets must have one offset, not negative, for each of the {} files",
        names.len()
    );
    each_file(names, move |index, name| {
        let offset = offsets.get(index).map_or(0, |&offset| offset as u64);
        records::tf_records(name, compression, offset)
    })
}

fn fixed_length(op: &mut Operands<'_>) -> Result<Recipe> {
    let (names, header) = (op.tensor()?, op.at_least(0, "header_bytes")?);
    let (len, footer) = (
        op.at_least(1, "record_bytes")?,
        op.at_least(0, "footer_bytes")?,
    );
    op.at_least(0, "buffer_size")?;
    let compression = match op.remaining() {
        0 => Compression::None,
        _ => compression(op)?,
    };
    each_file(names, move |_, name| {
        if compression == Compression::None {
            let file = File::open(name)?;
            let body = file.size().checked_sub((header + footer) as u64);
            ensure!(
                body.is_some_and(|body| body.is_multiple_of(len as u64)),
                "{} has {} bytes, which is not a header of {header}, records of {len} and a footer of {footer}",
                file.name(),
                file.size()
            );
        }
        Layout {
            header,
            record: len,
            hop: len,
            footer,
        }
        .records(name, compression)
    })
}
