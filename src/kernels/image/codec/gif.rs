//! GIF files. As in TensorFlow, each frame is painted over the one before, whatever its disposal
//! method, on a black canvas as large as the largest frame.

use gif::{ColorOutput, DecodeOptions, Decoder, DecodingError, MemoryLimit};
use millrace_exec::Context;
use millrace_tensor::{DType, Dim, Error, Result, Tensor, ensure};

/// In all frames together. An empty frame takes a dozen bytes of the file, and a whole canvas here.
const MAX_PIXELS: usize = 1 << 29;

fn invalid(cause: DecodingError) -> Error {
    super::invalid("GIF", cause)
}

fn open(file: &[u8], only_headers: bool) -> Result<Decoder<&[u8]>> {
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::Indexed);
    // The pixels go to memory of ours, which has its own limit.
    options.set_memory_limit(MemoryLimit::Unlimited);
    options.skip_frame_decoding(only_headers);
    options.read_info(file).map_err(invalid)
}

/// The frames, or just the first, as `[frames, height, width, 3]`. Those of a damaged file end at
/// the last whole one.
pub(super) fn decode(
    cx: &Context<'_>,
    file: &[u8],
    channels: Dim,
    only_first: bool,
) -> Result<Tensor> {
    ensure!(
        matches!(channels, None | Some(3)),
        "channels must be 0 or 3 for GIF"
    );
    let (mut survey, [mut count, mut height, mut width]) = (open(file, true)?, [0; 3]);
    while (count == 0 || !only_first)
        && let Ok(Some(frame)) = survey.next_frame_info()
    {
        count += 1;
        height = height.max(frame.height.into());
        width = width.max(frame.width.into());
    }
    ensure!(
        usize::saturating_mul(height * width, count) < MAX_PIXELS,
        "GIF size too large: {count} frames of {width} by {height}; the limit is {MAX_PIXELS} pixels"
    );
    let mut frames = cx.alloc(DType::U8, &[count, height, width, 3])?;
    ensure!(
        !frames.is_empty(),
        "Invalid GIF data: the file holds no pixels"
    );
    let (pixels, area) = (frames.bytes_mut()?.as_chunks_mut::<3>().0, height * width);
    let (mut decoder, mut indices) = (open(file, false)?, cx.scratch::<u8>(area)?);
    pixels[..area].fill([0; 3]);
    paint(&mut decoder, &mut indices, &mut pixels[..area], width)?;
    for whole in 1..count {
        let start = whole * area;
        pixels.copy_within(start - area..start, start);
        if paint(
            &mut decoder,
            &mut indices,
            &mut pixels[start..][..area],
            width,
        )
        .is_err()
        {
            return frames.view(0, &[whole, height, width, 3]);
        }
    }
    Ok(frames)
}

/// Paints the next frame on a canvas with rows of `width` pixels.
fn paint(
    decoder: &mut Decoder<&[u8]>,
    indices: &mut [u8],
    canvas: &mut [[u8; 3]],
    width: usize,
) -> Result<()> {
    let frame = decoder.next_frame_info().map_err(invalid)?;
    let frame = frame.ok_or_else(|| super::invalid("GIF", "a frame is missing"))?;
    let [top, left, rows, columns] =
        [frame.top, frame.left, frame.height, frame.width].map(usize::from);
    let (transparent, indices) = (frame.transparent, &mut indices[..rows * columns]);
    if indices.is_empty() {
        return Ok(());
    }
    decoder.read_into_buffer(indices).map_err(invalid)?;
    let palette = decoder.palette().map_err(invalid)?.as_chunks::<3>().0;
    for (row, indices) in canvas
        .chunks_mut(width)
        .skip(top)
        .zip(indices.chunks(columns))
    {
        for (pixel, &index) in row.iter_mut().skip(left).zip(indices) {
            if Some(index) != transparent {
                *pixel = *(palette.get(usize::from(index)))
                    .ok_or_else(|| super::invalid("GIF", "a colour is outside the palette"))?;
            }
        }
    }
    Ok(())
}
