//! Hash buckets, fingerprints and crossed features.

mod cross;
mod functions;

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::{array::geometry::one, shapes};
use millrace_tensor::{DType, PartialShape, Result, bail, ensure, error};

use crate::each::{fill_rows, map, quoted};
use functions::{fingerprint, keyed};
pub(crate) use millrace_exec::murmur;

pub(crate) fn register(registry: &mut Registry) {
    cross::register(registry);
    registry
        .op("StringToHashBucket")
        .shape(shapes::unchanged)
        .kernel(|setup| buckets(setup, murmur));
    registry
        .op("StringToHashBucketFast")
        .shape(shapes::unchanged)
        .kernel(|setup| buckets(setup, fingerprint));
    registry
        .op("StringToHashBucketStrong")
        .shape(shapes::unchanged)
        .kernel(|setup| {
            let key = key_of(setup.attrs().ints("key")?)?;
            buckets(setup, move |text| keyed(key, text))
        });
    registry
        .op("Fingerprint")
        .shape(fingerprints_shape)
        .kernel(fingerprints);
}

fn key_of(words: &[i64]) -> Result<[i64; 2]> {
    let len = words.len();
    (words.try_into()).map_err(|_| error!(InvalidArgument, "the key has {len} numbers, not 2"))
}

fn buckets(
    setup: &Setup<'_>,
    hash: impl Fn(&[u8]) -> u64 + Send + Sync + 'static,
) -> Result<Box<dyn Kernel>> {
    let count = setup.attrs().int("num_buckets")?;
    ensure!(count > 0, "num_buckets is {count}, but must be positive");
    kernel(move |cx, inputs| {
        let bucket = |text: &[u8]| Ok((hash(text) % count as u64) as i64);
        Ok(map(cx, &inputs[0], 1, bucket)?.into())
    })
}

fn fingerprints_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    ensure!(cx.shape(0).rank() != Some(0), "the data is a scalar");
    cx.shape(1).with_rank::<0>()?;
    one(&[cx.shape(0).dim(0), Some(8)])
}

fn fingerprints(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (data, method) = (&inputs[0], inputs[1].text("method")?);
        ensure!(
            method == b"farmhash64",
            "the method is {}, but the only one is 'farmhash64'",
            quoted(method)
        );
        ensure!(data.rank() > 0, "the data is a scalar");
        let count = data.shape()[0];
        let plain = match data.dtype() {
            DType::String => map(cx, data, 1, |text| Ok(fingerprint(text)))?,
            dtype if dtype.size().is_some() => data.clone(),
            dtype => bail!(InvalidArgument, "a {dtype} tensor has no fingerprint"),
        };
        if data.dtype() == DType::String && data.len() == count {
            return Ok(plain.bitcast(DType::U8, &[count, 8])?.into());
        }
        let (bytes, width) = (plain.bytes()?, plain.byte_len() / count.max(1));
        let mut output = cx.alloc(DType::U8, &[count, 8])?;
        fill_rows(cx, output.bytes_mut()?, 8, 16 + width, &|rows, part| {
            for (row, out) in rows.zip(part.as_chunks_mut().0) {
                *out = fingerprint(&bytes[row * width..][..width]).to_le_bytes();
            }
            Ok(())
        })?;
        Ok(output.into())
    })
}
