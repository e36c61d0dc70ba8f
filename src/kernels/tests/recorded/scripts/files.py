"""Whole files, patterns and summaries."""

from typing import Any

from recorder import Scenario, check, np, ops, save, scenario, tf

with scenario("ReadFile and WriteFile") as s:
    s.run(ops.ReadFile(filename=s.path("given", b"a\0b")))
    name = s.path("new/folder/file")
    contents = ops.ReadFile(filename=name)
    s.run(contents, fails=True)
    for text in ["a long text", "short", ""]:
        s.run(ops.WriteFile(filename=name, contents=text))
        s.run(contents)
    s.run(ops.ReadFile(filename=s.folder), fails=True)
    s.run(ops.WriteFile(filename=s.path("new"), contents=""), fails=True)
    s.run(ops.WriteFile(filename=s.path("given/below"), contents=""), fails=True)
check("ReadFile", fails=True, filename=np.array([b"a", b"b"], object))

with scenario("MatchingFiles") as s:
    for name in ["a1", "a2", "b1", ".hidden", "d/a3", "d/e/a4", "f/a5", "s*r"]:
        s.run(ops.WriteFile(filename=s.path(name), contents=""))
    for patterns in ["*", "a?", "[a-b]1", "[^a]*", "*/a*", "d/*/*", "a1", "d", "none", "none/*", "s\\*r", "b* a*"]:
        names = ops.MatchingFiles(pattern=[s.path(pattern) for pattern in patterns.split()])
        s.run(tf.strings.substr(names, tf.strings.length(s.folder), -1))
check("MatchingFiles", fails=True, pattern=np.array([[b"a"]], object))

TAGS = np.array([b"a", b"b"], object)
for dtype in [np.float16, np.float32, np.float64, np.int64, np.uint8]:
    check("ScalarSummary", tags=TAGS, values=np.array([0, 2.5], dtype))
    check("HistogramSummary", tag="h", values=np.array([[0, 1, 1], [2.5, 100, 1]], dtype))
check("ScalarSummary", fails=True, tags=TAGS, values=np.float32([1]))
check("HistogramSummary", tag="h", values=np.float64([-1e30, -1e-13, 1e-12, 1e25]))
check("HistogramSummary", tag="h", values=np.float32([]))
check("HistogramSummary", fails=True, tag="h", values=np.float32([np.nan]))
check("HistogramSummary", fails=True, tag=TAGS, values=np.float32([1]))

SOUND = np.float32([[[0, 1], [-1, 0.5], [2, -0.25]], [[0.1, 0.2], [0.3, 0.4], [-3, 1e-5]]])
check("AudioSummaryV2", tag="s", tensor=SOUND, sample_rate=np.array(8000.5, np.float32))
check("AudioSummaryV2", tag="s", tensor=SOUND[:, :, 0], sample_rate=44100.0, max_outputs=1)
check("AudioSummaryV2", fails=True, tag="s", tensor=SOUND, sample_rate=0.0)
check("AudioSummaryV2", fails=True, tag="s", tensor=SOUND[0, 0], sample_rate=1.0)

METADATA = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"}, data_class=1).SerializeToString()
check("TensorSummary", tensor=np.int32([[1, 2]]))
for metadata in [METADATA, b""]:
    check("TensorSummaryV2", tag="t", tensor=TAGS, serialized_summary_metadata=metadata)
check("TensorSummaryV2", tag="t", tensor=np.array(1.5, np.float32), serialized_summary_metadata=METADATA)

with scenario("MergeSummary") as s:
    a, b = (ops.ScalarSummary(tags=tag, values=1.0) for tag in "ab")
    untagged = ops.TensorSummary(tensor=1)
    s.run(ops.MergeSummary(inputs=[[a, untagged], b, untagged]))
    s.run(ops.MergeSummary(inputs=[a, b, a]), fails=True)
    s.run(ops.MergeSummary(inputs=[a, "\xff"]), fails=True)


def picture(message: Any) -> Any:
    """The pixels of the last image in a message. Two encoders do not give the same bytes."""
    signature = b"\x89PNG"
    return ops.DecodePng(contents=signature + tf.strings.split([message], signature).values[-1])


PIXELS = np.arange(24).reshape(2, 1, 3, 4)
for images in [
    np.uint8(PIXELS),
    np.float32(PIXELS[..., :3] / 7),
    np.float16(PIXELS[..., :1] / 3 - 5),
    np.float64(np.where(PIXELS == 17, np.nan, PIXELS - 20)),
    np.float32(PIXELS * 0),
]:
    with scenario("ImageSummary") as s:
        for most in [1, 3]:
            summary = ops.ImageSummary(tag="i", tensor=images, max_images=most)
            s.run([picture(summary), tf.strings.substr(summary, 3, 8)])
check("ImageSummary", fails=True, tag="i", tensor=np.float32(PIXELS[..., :2]))
check("ImageSummary", fails=True, tag="i", tensor=np.float32(PIXELS[0]))


def events(s: Scenario, suffix: str) -> Any:
    """The events in a file, each without the nine bytes of its time. Of the first, only the version."""
    files = ops.MatchingFiles(pattern=s.path(f"logs/run/events.out.tfevents.*{suffix}"))
    records = tf.data.TFRecordDataset(files).batch(99).get_single_element()
    return tf.concat([tf.strings.substr(records[:1], 9, 15), tf.strings.substr(records[1:], 9, -1)], 0)


def create(s: Scenario, writer: Any, suffix: str, max_queue: int) -> None:
    s.run(
        ops.CreateSummaryFileWriter(
            writer=writer, logdir=s.path("logs/run"), max_queue=max_queue, flush_millis=10**9, filename_suffix=suffix
        )
    )


with scenario("an event file") as s:
    writer = ops.SummaryWriter(shared_name="w")
    at = {"writer": writer, "step": 7}
    scalar = ops.WriteScalarSummary(tag="loss", value=np.float64(0.25), **at)
    s.run(scalar, fails=True)
    create(s, writer, ".v2", 99)
    create(s, writer, ".unused", 99)
    raw = [ops.ScalarSummary(tags="r", values=value) for value in (1.0, 2.0)]
    for write in [
        scalar,
        ops.WriteSummary(tensor=[1.5, 2.0], tag="t", summary_metadata=METADATA, **at),
        ops.WriteSummary(tensor="text", tag="u", summary_metadata="", **at),
        ops.WriteHistogramSummary(tag="h", values=[1, 2, 2], **at),
        ops.WriteAudioSummary(tag="s", tensor=SOUND, sample_rate=100.0, **at),
        ops.WriteGraphSummary(tensor=tf.compat.v1.GraphDef(node=[{"name": "n"}]).SerializeToString(), **at),
        ops.WriteRawProtoSummary(tensor=raw, **at),
        ops.ImportEvent(writer=writer, event=tf.compat.v1.Event(wall_time=1, step=3).SerializeToString()),
    ]:
        s.run(write)
    for write in [
        ops.WriteGraphSummary(tensor=b"\xff", **at),
        ops.WriteRawProtoSummary(tensor=b"\xff", **at),
        ops.ImportEvent(writer=writer, event=b"\xff"),
        ops.WriteHistogramSummary(tag="h", values=[np.inf], **at),
    ]:
        s.run(write, fails=True)
    s.run(events(s, ".v2"))
    s.run(ops.FlushSummaryWriter(writer=ops.SummaryWriter(shared_name="w")))
    s.run(events(s, ".v2"))
    s.run(ops.WriteImageSummary(tag="i", tensor=np.float32(PIXELS), bad_color=np.uint8([1, 2, 3, 4]), **at))
    close = ops.CloseSummaryWriter(writer=writer)
    s.run(close)
    s.run(picture(events(s, ".v2")[-1]))
    s.run(scalar, fails=True)
    s.run(close, fails=True)

    create(s, writer, "second", 1)
    for _ in range(3):
        s.run(scalar)
        s.run(events(s, ".second"))
    s.run(tf.size(ops.MatchingFiles(pattern=s.path("logs/run/*"))))
    s.run(close)

save()
