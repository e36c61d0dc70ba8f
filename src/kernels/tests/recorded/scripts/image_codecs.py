"""Decoding and encoding image files. Pillow writes most of the files."""

import io
import struct
import zlib
from typing import Any

from PIL import Image
from recorder import check, np, ops, save, scenario, tf

rng = np.random.default_rng(1)
# For the ways of decoding that do not round as libjpeg does.
JPEG = 4


def pixels(height: int, width: int, channels: int) -> Any:
    """Waves with a sharp edge, on which every choice of upsampling shows."""
    y, x = np.mgrid[:height, :width]
    waves = [127 + 100 * np.sin(x * rng.uniform(0, 0.5) + y * rng.uniform(0, 0.5) + c) for c in range(channels)]
    image = np.stack(waves, -1).astype(np.uint8)
    image[height // 2 :, width // 2 :, 0] = 40
    return image


def file(kind: str, mode: str, height: int = 5, width: int = 7, **options: Any) -> bytes:
    image = Image.fromarray(pixels(height, width, 4))
    buffer = io.BytesIO()
    (image if "A" in mode else image.convert("RGB")).convert(mode).save(buffer, kind, **options)
    return buffer.getvalue()


def chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def raw_png(colour: int, samples: int, bits: int, extra: bytes = b"", height: int = 3) -> bytes:
    """Three rows of 8 random pixels, in layouts that Pillow does not write."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, height, bits, colour, 0, 0, 0))
    rows = b"".join(b"\0" + rng.bytes(samples * bits) for _ in range(3))
    return b"\x89PNG\r\n\x1a\n" + header + extra + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


pngs = [file("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
pngs += [file("PNG", "P", transparency=3), file("PNG", "L", transparency=40), raw_png(0, 1, 2)]
pngs += [raw_png(0, 1, 16), raw_png(4, 2, 16), raw_png(2, 3, 16), raw_png(6, 4, 16)]
pngs += [raw_png(3, 1, 4, chunk(b"PLTE", rng.bytes(48))), raw_png(2, 3, 8, chunk(b"sRGB", b"\0"))]
for index, png in enumerate(pngs):
    with scenario(f"DecodePng {index}") as s:
        for dtype in (tf.uint8, tf.uint16):
            s.run([ops.DecodePng(contents=png, channels=channels, dtype=dtype) for channels in (0, 1, 3, 4)])
check("DecodePng", fails=True, contents=pngs[4][:-20])
check("DecodePng", fails=True, contents=raw_png(2, 3, 8, height=1 << 28))

jpegs = {f"subsampling {n}": file("JPEG", "RGB", 21, 37, subsampling=n) for n in range(3)}
jpegs |= {"grey": file("JPEG", "L", 21, 37), "progressive": file("JPEG", "RGB", 21, 37, progressive=True)}
jpegs |= {"cmyk": file("JPEG", "CMYK", 21, 37), "rgb": file("JPEG", "RGB", 21, 37, keep_rgb=True)}
for name, jpeg in jpegs.items():
    with scenario(f"DecodeJpeg {name}") as s:
        contents = tf.constant(jpeg)
        s.run(ops.ExtractJpegShape(contents=contents, output_type=tf.int64))
        for channels in (0, 3) if name == "cmyk" else (0, 1, 3):
            s.run(ops.DecodeJpeg(contents=contents, channels=channels), tolerance=JPEG * (name in ("cmyk", "rgb")))
        accurate = {"contents": contents, "dct_method": "INTEGER_ACCURATE"}
        for ratio in (1, 2, 4, 8):
            for fancy in (True, False):
                image = ops.DecodeJpeg(**accurate, ratio=ratio, fancy_upscaling=fancy)
                # There the last row and column depend on the file's padding, which the decoder withholds.
                s.run(image[:-1, :-1] if name == "subsampling 1" and not fancy else image, tolerance=JPEG)
        for window in ([1, 2, 9, 16], [3, 16, 18, 21], [12, 19, 5, 8]):
            s.run(ops.DecodeAndCropJpeg(**accurate, crop_window=window), tolerance=JPEG)
        s.run(ops.DecodeAndCropJpeg(**accurate, crop_window=[1, 8, 7, 8], ratio=2), tolerance=JPEG)
for options in (
    {"quality": 100, "subsampling": 0},
    {"quality": 95, "subsampling": 1, "optimize": True},
    {"quality": 97, "progressive": True},
    {"quality": 30, "progressive": True, "restart_marker_blocks": 3},
    {"quality": 90, "restart_marker_blocks": 1},
    {"qtables": [[300] * 64]},
):
    with scenario(f"DecodeJpeg fast {list(options)}") as s:
        contents = tf.constant(file("JPEG", "RGB", 19, 139, **options))
        s.run([ops.DecodeJpeg(contents=contents), ops.DecodeJpeg(contents=contents, fancy_upscaling=False)[:6]])
        for window in ([1, 2, 9, 16], [3, 128, 16, 11], [12, 19, 5, 8]):
            s.run(ops.DecodeAndCropJpeg(contents=contents, crop_window=window))
for side in (1, 2, 3, 5):
    check("DecodeJpeg", contents=file("JPEG", "RGB", side, side))
tall = file("JPEG", "RGB", 96, 16, subsampling=0)
cut = tall[: (tall.index(b"\xff\xda") + len(tall)) // 2]
check("DecodeJpeg", fails=True, contents=cut)
check("DecodeJpeg", contents=tall + b"trailing bytes")
check("DecodeJpeg", fails=True, contents=tall, channels=4)
check("DecodeJpeg", fails=True, contents=tall, ratio=3)
check("DecodeAndCropJpeg", JPEG, contents=cut, crop_window=[0, 0, 8, 16])
check("DecodeAndCropJpeg", fails=True, contents=tall, crop_window=[90, 0, 7, 1])
check("ExtractJpegShape", fails=True, contents=pngs[0])
with scenario("DecodeJpeg recovers") as s:
    recovered = ops.DecodeJpeg(contents=cut, try_recover_truncated=True)
    s.run([recovered[:32], tf.shape(recovered)], tolerance=JPEG)

first = Image.fromarray(pixels(6, 7, 3))
second = first.copy()
second.paste((255, 0, 9), (2, 1, 4, 3))
buffer = io.BytesIO()
first.save(buffer, "GIF", save_all=True, append_images=[second, first])
animation, bmp = buffer.getvalue(), file("BMP", "RGB")
for gif in (animation, file("GIF", "P", 20, 17, interlace=True), file("GIF", "P", transparency=2), pngs[4]):
    check("DecodeGif", contents=gif)
check("DecodeGif", contents=animation[:-1])
check("DecodeGif", fails=True, contents=animation[:40])
check("DecodePng", contents=file("GIF", "P"))
check("DecodePng", fails=True, contents=animation)
for mode in ("L", "RGB", "RGBA"):
    for channels in (0, 3, 4):
        check("DecodeBmp", contents=file("BMP", mode), channels=channels)
check("DecodeBmp", contents=bmp[:22] + struct.pack("<i", -5) + bmp[26:])
for broken in (bmp[:-1], bmp[:20], pngs[0]):
    check("DecodeBmp", fails=True, contents=broken)
for contents in (animation, bmp, pngs[4]):
    for dtype in (tf.uint8, tf.uint16, tf.float32):
        check("DecodeImage", contents=contents, dtype=dtype)
check("DecodeImage", contents=animation, expand_animations=False)
for broken in (b"", b"not an image"):
    check("DecodeImage", fails=True, contents=broken)

# Encoders are free in their bytes, so what is compared is what the files decode to.
with scenario("EncodePng") as s:
    for channels, compression in ((1, -1), (2, 0), (3, 9), (4, 1)):
        for dtype in (np.uint8, np.uint16):
            images = rng.integers(0, np.iinfo(dtype).max, (2, 3, 4, channels)).astype(dtype)
            s.run(ops.DecodePng(contents=ops.EncodePng(image=images, compression=compression)[1], dtype=dtype))
check("EncodePng", fails=True, image=pixels(2, 2, 5))
with scenario("EncodeJpeg") as s:
    ramp = np.add.outer(np.add.outer(np.arange(19) * 3, np.arange(22) * 2), [10, 60, 120]).astype(np.uint8)
    encoded = [
        ops.EncodeJpeg(image=ramp, xmp_metadata="<x/>", density_unit="cm"),
        ops.EncodeJpeg(image=ramp, progressive=True, chroma_downsampling=False),
        ops.EncodeJpeg(image=ramp, optimize_size=True),
        ops.EncodeJpeg(image=ramp[..., :1], format="grayscale"),
        ops.EncodeJpegVariableQuality(images=ramp, quality=90),
    ]
    for contents in encoded:
        s.run(ops.DecodeJpeg(contents=contents, dct_method="INTEGER_ACCURATE"), tolerance=6)
check("EncodeJpeg", fails=True, image=ramp, format="grayscale")
check("EncodeJpegVariableQuality", fails=True, images=ramp, quality=101)
save()
