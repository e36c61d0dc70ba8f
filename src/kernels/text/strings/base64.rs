//! Base64 in the alphabet for URLs.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose};
use base64::{Engine, alphabet};
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::{grow::Grow, shapes};
use millrace_tensor::{Result, error};

use crate::each::{quoted, rewrite};

const DECODER: GeneralPurpose = GeneralPurpose::new(
    &alphabet::URL_SAFE,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone),
);

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("EncodeBase64")
        .shape(shapes::unchanged)
        .kernel(encode);
    registry
        .op("DecodeBase64")
        .shape(shapes::unchanged)
        .kernel(|_| kernel(|cx, inputs| Ok(rewrite(cx, &inputs[0], 2, decode)?.into())));
}

fn encode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let engine = match setup.attrs().bool("pad")? {
        true => general_purpose::URL_SAFE,
        false => general_purpose::URL_SAFE_NO_PAD,
    };
    kernel(move |cx, inputs| {
        let encoded = rewrite(cx, &inputs[0], 2, |bytes, out| {
            out.put_many(0, bytes.len().div_ceil(3) * 4)?;
            let len = (engine.encode_slice(bytes, out))
                .map_err(|cause| error!(Internal, "cannot write base64: {cause}"))?;
            out.truncate(len);
            Ok(())
        });
        Ok(encoded?.into())
    })
}

fn decode(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    // Padding must be whole or absent.
    let digits = match text {
        [digits @ .., b'=', b'='] | [digits @ .., b'='] if text.len().is_multiple_of(4) => digits,
        _ => text,
    };
    out.make_room(base64::decoded_len_estimate(digits.len()))?;
    DECODER.decode_vec(digits, out).map_err(|cause| {
        let text = quoted(text);
        error!(
            InvalidArgument,
            "{text} is not base64 with the digits - and _: {cause}"
        )
    })
}
