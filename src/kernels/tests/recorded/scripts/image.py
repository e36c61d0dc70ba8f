"""Colour, resampling, crops, warps and boxes."""

from typing import Any

from recorder import check, np, ops, save, scenario, tf

rng = np.random.default_rng(2)
common: dict[str, Any]
flags: dict[str, Any]
limits: dict[str, Any]


def noise(*shape: int, dtype: Any = np.float32, top: float = 1) -> Any:
    return (rng.random(shape) * top).astype(dtype)


def boxes(*shape: int) -> Any:
    corner = rng.uniform(-0.1, 0.6, (*shape, 2))
    return np.concatenate([corner, corner + rng.uniform(0.2, 0.6, corner.shape)], -1).astype(np.float32)


for op in ("RGBToHSV", "HSVToRGB"):
    for dtype in (np.float16, np.float32, np.float64):
        check(op, images=np.concatenate([noise(9, 3), np.eye(3), np.zeros((1, 3)), np.ones((1, 3))]).astype(dtype))
    check(op, fails=True, images=noise(2, 4))
for amount in (-0.7, 0.0, 0.3, 2.5):
    check("AdjustHue", images=noise(3, 4, 3), delta=amount)
    check("AdjustSaturation", images=noise(3, 4, 3), scale=amount)
    check("AdjustContrastv2", images=noise(2, 3, 4, 2), contrast_factor=amount)
check("AdjustHue", fails=True, images=noise(4, 3), delta=0.1)
with scenario("AdjustContrast") as s:
    # The op was retired in the second version of the graph format.
    tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 1}))
    images = noise(3, 4, 2, dtype=np.uint8, top=255)
    s.run(ops.AdjustContrast(images=images, contrast_factor=2.0, min_value=10.0, max_value=200.0))

for attrs in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
    for channels, size in ((1, [7, 3]), (3, [2, 9]), (5, [1, 5])):
        images, gradient = noise(2, 4, 5, channels), noise(2, *size, channels)
        check("ResizeBicubic", images=images, size=size, **attrs)
        if "half_pixel_centers" not in attrs:
            check("ResizeArea", images=images, size=size, **attrs)
        for op in ("ResizeBilinearGrad", "ResizeBicubicGrad"):
            check(op, grads=gradient, original_image=images, **attrs)
        check("ResizeNearestNeighborGrad", grads=gradient, size=[4, 5], **attrs)
    check("ResizeBicubicGrad", grads=gradient, original_image=images.astype(np.float64), **attrs)
check("ResizeArea", images=noise(1, 2, 1, 1, dtype=np.uint8, top=255), size=[3, 4], align_corners=True)
check("ResizeNearestNeighborGrad", grads=noise(1, 4, 4, 1, dtype=np.uint8, top=255), size=[2, 2])
check("ResizeBicubic", fails=True, images=images, size=np.int32([0, 2]))
for name in ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"):
    common = {"scale": [0.6, 1.7], "translation": [0.5, -1.0], "kernel_type": name, "antialias": name != "box"}
    check("ScaleAndTranslate", images=noise(1, 6, 5, 2), size=[5, 9], **common)
    check("ScaleAndTranslateGrad", grads=noise(1, 5, 9, 2), original_image=noise(1, 6, 5, 2), **common)
check("ScaleAndTranslate", fails=True, images=images, size=[2, 2], scale=[0.0, 1.0], translation=[0.0, 0.0])

for size in ([3, 4], [1, 1]):
    where = {"boxes": np.concatenate([boxes(2), boxes(1)[:, ::-1]]), "box_ind": [1, 0, 1]}
    images, gradient = noise(2, 5, 6, 2), noise(3, *size, 2)
    for method in ("bilinear", "nearest"):
        check("CropAndResize", image=images, crop_size=size, method=method, extrapolation_value=-1, **where)
        check("CropAndResizeGradImage", grads=gradient, image_size=images.shape, T=tf.float32, method=method, **where)
    check("CropAndResizeGradBoxes", grads=gradient, image=images, **where)
check("CropAndResize", fails=True, image=images, boxes=boxes(1), box_ind=[2], crop_size=[2, 2])
check("CropAndResize", fails=True, image=images, boxes=boxes(1) * np.inf, box_ind=[0], crop_size=[2, 2])

transforms = np.float32([[1.9, 0.3, -7.1, -0.4, 2.2, -3.3, 0.01, 0.02], [1, 0, 0.25, 0, 1, 0.25, -0.5, 0]])
for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
    for interpolation in ("NEAREST", "BILINEAR"):
        warp = {"transforms": transforms, "output_shape": [6, 9], "interpolation": interpolation, "fill_mode": mode}
        check("ImageProjectiveTransformV2", images=noise(2, 3, 4, 2), **warp)
        check("ImageProjectiveTransformV3", images=noise(2, 3, 1, 1, dtype=np.uint8, top=255), fill_value=7.5, **warp)
check("ImageProjectiveTransformV2", fails=True, images=noise(3, 3, 4, 2), **warp)

for op in ("ExtractGlimpse", "ExtractGlimpseV2"):
    for centered in (False, True):
        for normalized in (False, True):
            offsets = np.float32([[0.3, 0.9], [-0.6, 0.1], [9, 9]]) * (1 if normalized else 4)
            flags = {"centered": centered, "normalized": normalized, "uniform_noise": False, "noise": "zero"}
            check(op, input=noise(3, 6, 7, 2), size=[3, 4], offsets=offsets, **flags)
for name in ("uniform", "gaussian"):
    with scenario(f"ExtractGlimpseV2 {name}") as s:
        images, offsets = noise(1, 6, 7, 1) + 5, [[9.0, 9.0]]
        glimpse = ops.ExtractGlimpseV2(input=images, size=[20, 20], offsets=offsets, uniform_noise=False, noise=name)
        low, high = tf.reduce_min(glimpse), tf.reduce_max(glimpse)
        s.run([low >= 5, low < 5.3, high > 5.7, high <= 6])
check("ExtractGlimpse", fails=True, input=images, size=[2, 2], offsets=noise(2, 2))

for channels in (1, 3, 4):
    check("DrawBoundingBoxes", images=noise(2, 6, 7, channels), boxes=boxes(2, 12) * 2 - 0.5)
check("DrawBoundingBoxesV2", images=noise(1, 6, 7, 3), boxes=boxes(1, 3), colors=noise(2, 4))
check("DrawBoundingBoxes", fails=True, images=noise(1, 2, 2, 2), boxes=boxes(1, 1))

# The long list needs several batches of sorting, and its scores are full of ties.
for count, limit in ((0, 3), (30, 8), (700, 300)):
    choice = {"boxes": boxes(count), "scores": noise(count).round(2) - 0.25, "max_output_size": limit}
    check("NonMaxSuppression", iou_threshold=0.6, **choice)
    choice["iou_threshold"] = 0.4
    check("NonMaxSuppressionV2", **choice)
    choice["score_threshold"] = -0.125
    check("NonMaxSuppressionV3", **choice)
    check("NonMaxSuppressionV4", pad_to_max_output_size=True, **choice)
    if count < 100:
        for sigma in (0.0, 0.5):
            check("NonMaxSuppressionV5", soft_nms_sigma=sigma, **choice)
halves = {"boxes": boxes(12).astype(np.float16), "scores": noise(12, dtype=np.float16), "max_output_size": 6}
check("NonMaxSuppressionV5", iou_threshold=0.5, score_threshold=0.1, soft_nms_sigma=0.5, **halves)
check("NonMaxSuppressionV2", fails=True, iou_threshold=1.5, **halves)
check("NonMaxSuppressionV2", fails=True, boxes=boxes(2), scores=noise(3), max_output_size=1, iou_threshold=0.5)
limits = {"max_output_size": 5, "overlap_threshold": 0.7, "score_threshold": 0.1}
check("NonMaxSuppressionWithOverlaps", overlaps=noise(9, 9), scores=noise(9), **limits)
for variants, total, pads in ((1, 5, False), (3, 20, False), (3, 20, True)):
    limits = {"max_output_size_per_class": 3, "max_total_size": total, "iou_threshold": 0.3, "score_threshold": 0.2}
    flags = {"pad_per_class": pads, "clip_boxes": not pads}
    check("CombinedNonMaxSuppression", boxes=boxes(2, 15, variants), scores=noise(2, 15, 3), **limits, **flags)
check("CombinedNonMaxSuppression", fails=True, boxes=boxes(2, 15, 2), scores=noise(2, 15, 3), **limits)
save()
