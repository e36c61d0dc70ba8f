"""Fourier transforms, spectrograms, WAV files and CTC."""

import struct
from typing import Any

from recorder import check, np, ops, save, scenario, tf

rng = np.random.default_rng(0)


def noise(*shape: int) -> Any:
    return rng.integers(-999, 1000, shape) / 512


for suffix, sizes in (("", [[1], [2], [7], [12], [74]]), ("2D", [[3, 20], [4, 5]]), ("3D", [[2, 3, 4]])):
    for real, complex_ in ((np.float32, np.complex64), (np.float64, np.complex128)):
        for size in sizes:
            # One longer than is used along every axis, and no real signal's spectrum.
            larger = [2, *(length + 1 for length in size)]
            values = (noise(*larger) + 1j * noise(*larger)).astype(complex_)
            check(f"FFT{suffix}", input=values)
            check(f"IFFT{suffix}", input=values)
            check(f"RFFT{suffix}", input=values.real, fft_length=size, Tcomplex=complex_)
            check(f"IRFFT{suffix}", input=values, fft_length=np.int32(size), Treal=real)
check("FFT", input=np.zeros((0, 4), np.complex64))
check("RFFT", input=np.zeros((0, 4), np.float32), fft_length=[4])
check("FFT2D", fails=True, input=np.zeros(4, np.complex64))
for lengths in ([5], [-1], [2, 2]):
    check("RFFT", fails=True, input=np.zeros(4, np.float32), fft_length=np.int32(lengths))
check("IRFFT", fails=True, input=np.zeros(4, np.complex64), fft_length=[8])

with scenario("RFFT of more lengths than it keeps plans for") as s:
    length = tf.compat.v1.placeholder(tf.int32, [1])
    spectrum = ops.RFFT(input=np.float32(noise(12)), fft_length=length)
    for count in (*range(2, 13), 2):
        s.run(spectrum, {length: [count]})

sound = np.float32(noise(70, 2))
for window, stride, squared in ((2, 30, False), (20, 13, True), (16, 25, False), (71, 1, False)):
    check("AudioSpectrogram", input=sound, window_size=window, stride=stride, magnitude_squared=squared)
check("AudioSpectrogram", fails=True, input=sound[0], window_size=4, stride=2)

powers = np.float32(noise(2, 2, 65) ** 2)
check("Mfcc", spectrogram=powers, sample_rate=16000)
check("Mfcc", spectrogram=powers, sample_rate=8000, filterbank_channel_count=7, dct_coefficient_count=7)
check("Mfcc", spectrogram=powers, sample_rate=8000, lower_frequency_limit=300.0, upper_frequency_limit=2500.0)
check("Mfcc", spectrogram=powers, sample_rate=4000)
check("Mfcc", spectrogram=0 * powers, sample_rate=16000)
check("Mfcc", fails=True, spectrogram=powers, sample_rate=0)
check("Mfcc", fails=True, spectrogram=powers, sample_rate=16000, filterbank_channel_count=5)


def chunk(name: bytes, body: bytes) -> bytes:
    return name + struct.pack("<I", len(body)) + body


def wav(*chunks: bytes) -> bytes:
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks))


STEREO = struct.pack("<HHIIHH", 1, 2, 8000, 32000, 4, 16)
FORMAT, DATA = chunk(b"fmt ", STEREO), chunk(b"data", struct.pack("<6h", 0, 1, -32768, 32767, 77, -5))
check("EncodeWav", audio=sound[:5], sample_rate=44100)
check("EncodeWav", audio=sound[:0], sample_rate=1)
check("EncodeWav", fails=True, audio=sound, sample_rate=0)
check("EncodeWav", fails=True, audio=sound[:, :0], sample_rate=8000)
for samples, channels in ((-1, -1), (2, 1), (5, 3), (0, -1)):
    check("DecodeWav", contents=wav(FORMAT, DATA), desired_samples=samples, desired_channels=channels)
check("DecodeWav", contents=wav(chunk(b"JUNK", b"ab"), chunk(b"fmt ", STEREO + b"\0\0"), chunk(b"LIST", b"cd"), DATA))
for broken in (b"", b"not a sound file", wav(FORMAT), wav(DATA), wav(FORMAT, DATA, DATA), wav(FORMAT, DATA)[:-1]):
    check("DecodeWav", fails=True, contents=broken)
check("DecodeWav", fails=True, contents=wav(chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, 8000, 8000, 1, 8)), DATA))

for real in (np.float32, np.float64):
    batch = {"inputs": real(rng.normal(size=(9, 3, 4))), "sequence_length": np.int32([9, 5, 0])}
    for merge in (False, True):
        check("CTCGreedyDecoder", merge_repeated=merge, blank_index=0 if merge else -1, **batch)
        check("CTCBeamSearchDecoder", beam_width=3, top_paths=1, merge_repeated=merge, **batch)
    batch["sequence_length"] = np.int32([9, 5, 3])
    for width in (3, 5, 40):
        check("CTCBeamSearchDecoder", beam_width=width, top_paths=3, merge_repeated=False, **batch)
    # The second row is padded with a blank, and the third has no path if repeats merge.
    labels = {
        "labels_indices": np.int64([[0, 0], [0, 1], [0, 2], [0, 3], [1, 0], [1, 1], [2, 0], [2, 1], [2, 2]]),
        "labels_values": np.int32([0, 1, 1, 2, 2, 3, 1, 1, 1]),
    }
    for merge in (False, True):
        for collapse in (False, True):
            check("CTCLoss", 1e-5, ctc_merge_repeated=merge, preprocess_collapse_repeated=collapse, **batch, **labels)
    batch["sequence_length"] = np.int32([3, 5, 0])
    check("CTCLoss", 1e-5, ignore_longer_outputs_than_inputs=True, **batch, **labels)
check("CTCLoss", fails=True, **batch, **labels)
check("CTCBeamSearchDecoder", fails=True, beam_width=3, top_paths=2, **batch)
check("CTCGreedyDecoder", fails=True, blank_index=4, **batch)
batch["sequence_length"] = np.int32([9, 9, 9])
for name, spoilt in labels.items():
    check("CTCLoss", fails=True, **batch, **{**labels, name: -spoilt})
for misfit in ([9, 9], [9, 10, 9]):
    batch["sequence_length"] = np.int32(misfit)
    check("CTCGreedyDecoder", fails=True, **batch)
    check("CTCLoss", fails=True, **batch, **labels)

save()
