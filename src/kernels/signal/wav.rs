//! WAV files of 16-bit PCM.

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::array::geometry::{partial, scalar};
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, Dim, PartialShape, Result, Tensor, bail, ensure, to_size, try_vec};

/// The sample that stands for 1.
const FULL_SCALE: f32 = 32768.0;
const PCM: u16 = 1;
const SAMPLE_BITS: u16 = 16;
const SAMPLE_BYTES: usize = 2;
const FORMAT_BYTES: u32 = 16;
const HEADER_BYTES: usize = 44;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("DecodeWav")
        .shape(|cx| Ok(vec![partial(&desired(cx.attrs())?), PartialShape::scalar()]))
        .kernel(decode);
    registry
        .op("EncodeWav")
        .shape(shapes::scalars)
        .kernel(|_| kernel(encode));
}

/// The frames and the channels to give, where the attributes do not leave that to the file.
fn desired(attrs: &Attrs) -> Result<[Dim; 2]> {
    let size = |name| match attrs.int(name)? {
        -1 => Ok(None),
        size => to_size(size).map(Some).map_err(|error| error.within(name)),
    };
    Ok([size("desired_samples")?, size("desired_channels")?])
}

fn decode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let [frames, channels] = desired(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (format, data) = parse(inputs[0].text("the contents")?)?;
        let stored = data
            .as_chunks::<SAMPLE_BYTES>()
            .0
            .chunks_exact(format.channels);
        let channels = channels.unwrap_or(format.channels);
        let mut audio = cx.zeros(DType::F32, &[frames.unwrap_or(stored.len()), channels])?;
        for (frame, stored) in audio
            .values_mut::<f32>()?
            .chunks_mut(channels.max(1))
            .zip(stored)
        {
            for (channel, to) in frame.iter_mut().enumerate() {
                // Further channels repeat the last.
                let sample = i16::from_le_bytes(stored[channel.min(format.channels - 1)]);
                *to = f32::from(sample) / FULL_SCALE;
            }
        }
        Ok([audio, cx.tensor(&[], &[format.sample_rate as i32])?].into())
    })
}

/// The bytes that are still to be read.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        let Some(bytes) = self.0.split_off(..len) else {
            bail!(InvalidArgument, "the WAV file is cut short");
        };
        Ok(bytes)
    }

    /// A little-endian number of `len` bytes.
    fn number(&mut self, len: usize) -> Result<usize> {
        Ok(
            (self.bytes(len)?.iter().rev())
                .fold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    }
}

#[derive(Clone, Copy)]
struct Format {
    channels: usize,
    sample_rate: usize,
}

impl Format {
    fn parse(mut chunk: Reader<'_>) -> Result<Self> {
        let (encoding, channels, sample_rate) =
            (chunk.number(2)?, chunk.number(2)?, chunk.number(4)?);
        let (byte_rate, frame_bytes, bits) = (chunk.number(4)?, chunk.number(2)?, chunk.number(2)?);
        ensure!(
            encoding == PCM.into() && bits == SAMPLE_BITS.into(),
            "only 16-bit PCM can be read, but the WAV file has {bits}-bit samples in format {encoding}"
        );
        ensure!(
            channels > 0
                && frame_bytes == channels * SAMPLE_BYTES
                && byte_rate == frame_bytes * sample_rate,
            "the WAV header is inconsistent: {channels} channels at {sample_rate} Hz, with \
             {frame_bytes} bytes a frame and {byte_rate} a second"
        );
        Ok(Self {
            channels,
            sample_rate,
        })
    }
}

/// A file's format and its samples.
fn parse(contents: &[u8]) -> Result<(Format, &[u8])> {
    let mut file = Reader(contents);
    let (riff, _length, wave) = (file.bytes(4)?, file.bytes(4)?, file.bytes(4)?);
    ensure!(
        riff == b"RIFF" && wave == b"WAVE",
        "the contents are not a WAV file"
    );
    let (mut format, mut found) = (None, None);
    while !file.0.is_empty() {
        let (id, len) = (file.bytes(4)?, file.number(4)?);
        match (id, format) {
            (b"fmt ", None) => format = Some(Format::parse(Reader(file.bytes(len)?))?),
            (b"data", None) => bail!(
                InvalidArgument,
                "the WAV file's data comes before its format"
            ),
            (b"data", Some(format)) => {
                ensure!(found.is_none(), "the WAV file has more than one data chunk");
                found = Some((format, file.bytes(len)?));
            }
            _ => file.0 = file.0.get(len..).unwrap_or_default(),
        }
        // A chunk of odd length should be padded with a zero, which starts no chunk's name.
        if len % 2 == 1 {
            file.0 = file.0.strip_prefix(&[0]).unwrap_or(file.0);
        }
    }
    let Some(found) = found else {
        bail!(InvalidArgument, "the WAV file has no data chunk");
    };
    Ok(found)
}

fn encode(_: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let [_, channels] = inputs[0].dims("the audio")?;
    let sample_rate = scalar(&inputs[1], "sample_rate")?;
    Ok(Tensor::string(encode_wav(inputs[0].values()?, channels, sample_rate)?)?.into())
}

/// A WAV file of 16-bit samples, from frames of numbers between -1 and 1.
pub fn encode_wav(audio: &[f32], channels: usize, sample_rate: i64) -> Result<Vec<u8>> {
    ensure!(
        (1..=u32::MAX.into()).contains(&sample_rate),
        "a WAV file cannot have the sample rate {sample_rate}"
    );
    ensure!(
        (1..=u16::MAX.into()).contains(&channels),
        "a WAV file cannot have {channels} channels"
    );
    let (data_bytes, frame_bytes) = (audio.len() * SAMPLE_BYTES, channels * SAMPLE_BYTES);
    let file_bytes = HEADER_BYTES + data_bytes;
    ensure!(
        u32::try_from(file_bytes).is_ok(),
        "a WAV file cannot have {file_bytes} bytes"
    );
    let header: [&[u8]; _] = [
        b"RIFF",
        &(file_bytes as u32 - 8).to_le_bytes(),
        b"WAVEfmt ",
        &FORMAT_BYTES.to_le_bytes(),
        &PCM.to_le_bytes(),
        &(channels as u16).to_le_bytes(),
        &(sample_rate as u32).to_le_bytes(),
        &((sample_rate as usize * frame_bytes) as u32).to_le_bytes(),
        &(frame_bytes as u16).to_le_bytes(),
        &SAMPLE_BITS.to_le_bytes(),
        b"data",
        &(data_bytes as u32).to_le_bytes(),
    ];
    let mut file = try_vec::<u8>(file_bytes)?;
    file.extend(header.into_iter().flatten());
    file.extend(
        audio
            .iter()
            .flat_map(|sample| ((sample * FULL_SCALE).round() as i16).to_le_bytes()),
    );
    Ok(file)
}
