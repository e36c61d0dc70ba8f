//! Uncompressed BMP files. Like TensorFlow, this reads 8-bit pixels as grey and ignores palettes.

use millrace_exec::Context;
use millrace_tensor::{DType, Dim, Result, Tensor, bail, ensure};

pub(super) fn decode(cx: &Context<'_>, file: &[u8], channels: Dim) -> Result<Tensor> {
    ensure!(
        channels != Some(1),
        "`channels` must be 0, 3 or 4 for BMP, but got 1"
    );
    let Some(header) = file.first_chunk::<32>() else {
        bail!(
            InvalidArgument,
            "Incomplete bmp content: {} bytes hold no header",
            file.len()
        );
    };
    let field = |at: usize| i32::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
    let (start, width, signed_height) = (field(10), field(18), field(22));
    let stored = usize::from(field(28) as u16 / 8);
    ensure!(
        matches!(stored, 1 | 3 | 4),
        "a BMP must have 1, 3 or 4 bytes in a pixel, not {stored}"
    );
    ensure!(
        start >= 0 && width > 0 && signed_height != 0,
        "a BMP cannot be {width} by {signed_height} pixels that start at byte {start}"
    );
    let (width, height) = (width as usize, signed_height.unsigned_abs() as usize);
    let row_len = (width * stored).next_multiple_of(4);
    let rows = file.get(start as usize..).unwrap_or_default();
    ensure!(
        row_len.checked_mul(height) == Some(rows.len()),
        "Input size should match the BMP's {height} rows of {row_len} bytes, but {} bytes follow the header",
        rows.len()
    );
    let channels = channels.unwrap_or(stored);
    let mut image = cx.alloc(DType::U8, &[height, width, channels])?;
    for (y, row) in image.bytes_mut()?.chunks_mut(width * channels).enumerate() {
        let y = if signed_height < 0 { y } else { height - 1 - y };
        for (to, from) in row
            .chunks_mut(channels)
            .zip(rows[y * row_len..].chunks(stored))
        {
            let rgba = match *from {
                [blue, green, red, alpha] => [red, green, blue, alpha],
                [blue, green, red] => [red, green, blue, u8::MAX],
                _ => [from[0], from[0], from[0], u8::MAX],
            };
            to.iter_mut().zip(rgba).for_each(|(to, level)| *to = level);
        }
    }
    Ok(image)
}
