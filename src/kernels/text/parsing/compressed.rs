//! Decompressing strings.

use std::io::{self, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_files::check_unpacked;
use millrace_kernels_core::{grow::Grow, shapes};
use millrace_tensor::{Code, Error, Result, bail};
use ruzstd::decoding::StreamingDecoder;

use crate::each::{quoted, rewrite};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("DecodeCompressed")
        .shape(shapes::unchanged)
        .kernel(prepare);
}

/// Gives a reader, and the size that the data declares, or zero.
type Open = fn(&[u8]) -> io::Result<(Box<dyn Read + '_>, u64)>;

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let method = setup.attrs().string("compression_type")?.to_owned();
    let (open, code): (Open, _) = match method.as_str() {
        "" => return kernel(|_, inputs| Ok(inputs.take(0).into())),
        "ZLIB" => (
            |data| Ok((Box::new(ZlibDecoder::new(data)), 0)),
            Code::DataLoss,
        ),
        "GZIP" => (
            |data| Ok((Box::new(MultiGzDecoder::new(data)), 0)),
            Code::DataLoss,
        ),
        "ZSTD" => (
            |data| {
                let reader = StreamingDecoder::new(data).map_err(io::Error::other)?;
                let declared = reader.decoder.content_size();
                Ok((Box::new(reader), declared))
            },
            Code::InvalidArgument,
        ),
        other => bail!(
            InvalidArgument,
            "the compression type {} is none of '', ZLIB, GZIP and ZSTD",
            quoted(other.as_bytes())
        ),
    };
    kernel(move |cx, inputs| {
        let corrupt = |cause| Error::new(code, format!("the data is not {method}: {cause}"));
        let plain = rewrite(cx, &inputs[0], 40, |data, out| {
            if data.is_empty() {
                return Ok(());
            }
            let ((mut reader, declared), mut block) = (open(data).map_err(corrupt)?, [0; 8192]);
            check_unpacked(declared)?;
            loop {
                match reader.read(&mut block).map_err(corrupt)? {
                    0 => return Ok(()),
                    len => {
                        check_unpacked((out.len() + len) as u64)?;
                        out.put_all(&block[..len])?;
                    }
                }
            }
        });
        Ok(plain?.into())
    })
}
