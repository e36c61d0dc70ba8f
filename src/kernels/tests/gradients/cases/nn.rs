//! Network layers.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    let families = [
        activations(),
        losses(),
        convolutions(),
        pools(),
        normalization(),
        others(),
    ];
    families.into_iter().flatten().collect()
}

/// Different numbers in no order, so far apart that no step changes which is the greatest.
fn distinct(dims: &[usize]) -> Input {
    let count = dims.iter().product::<usize>();
    let scattered = (0..count).map(|i| (i * 101 % count) as f64 * 0.1 - 1.0);
    values(&Vec::from_iter(scattered)).shaped(dims)
}

fn activations() -> Vec<Case> {
    let x = || values(&[-2.5, -0.4, 0.3, 1.5, 5.0, 6.5]).shaped(&[2, 3]);
    let plain = [
        "Relu",
        "Relu6",
        "Elu",
        "Selu",
        "Softplus",
        "Softsign",
        "Softmax",
        "LogSoftmax",
    ];
    let mut cases = Vec::from(plain.map(|name| op(name, [x()]).twice()));
    cases.extend([
        op("LeakyRelu", [x()]).attr("alpha", 0.3).twice(),
        op("BiasAdd", [real(&[2, 2, 3]), real(&[3])]).twice(),
        op("BiasAdd", [real(&[2, 3, 2, 2]), real(&[3])])
            .attr("data_format", "NCHW")
            .twice(),
        op("BiasAddV1", [x(), real(&[3])]),
    ]);
    cases
}

fn losses() -> Vec<Case> {
    // The labels of a cross-entropy must add up to one.
    let dense = |labels: &[usize]| {
        let name = "SoftmaxCrossEntropyWithLogits";
        formula(name, [real(&[2, 3]), real(labels)], |b, x| {
            vec![b.apply(name, &[x[0], x[1].map("Softmax")])]
        })
    };
    let places = longs(&[0, 0, 0, 1, 1, 0]).shaped(&[3, 2]);
    vec![
        op("L2Loss", [real(&[2, 3])]).twice(),
        dense(&[2, 3]).twice(),
        dense(&[1, 3]).twice(),
        op(
            "SparseSoftmaxCrossEntropyWithLogits",
            [real(&[2, 3]), ints(&[2, 0])],
        )
        .outputs(&[0])
        .twice(),
        op(
            "SparseSoftmaxCrossEntropyWithLogits",
            [real(&[2, 3]), longs(&[1, 1])],
        ),
        // The kernel rounds part of each sum to float32, as TensorFlow does.
        op(
            "CTCLoss",
            [real(&[4, 2, 3]), places, ints(&[0, 1, 1]), ints(&[4, 3])],
        )
        .outputs(&[0])
        .step(1e-2)
        .tolerance(1e-4),
    ]
}

fn window(case: Case, strides: &[i64], padding: &str) -> Case {
    case.attr("strides", strides.to_vec())
        .attr("padding", padding)
}

fn convolutions() -> Vec<Case> {
    let mut cases = Vec::new();
    for name in ["Conv2D", "DepthwiseConv2dNative"] {
        let conv = |image: &[usize]| op(name, [real(image), real(&[2, 3, 2, 2])]);
        let images = [
            window(conv(&[2, 3, 4, 2]), &[1, 1, 1, 1], "VALID"),
            window(conv(&[1, 4, 5, 2]), &[1, 2, 2, 1], "SAME"),
            window(conv(&[1, 4, 5, 2]), &[1, 1, 1, 1], "SAME").attr("dilations", vec![1, 2, 2, 1]),
            window(conv(&[1, 2, 3, 4]), &[1, 1, 2, 2], "EXPLICIT")
                .attr("data_format", "NCHW")
                .attr("explicit_paddings", vec![0, 0, 0, 0, 1, 0, 2, 1]),
        ];
        cases.extend(images.map(Case::twice));
    }
    let grouped = |filter: &[usize]| {
        window(
            op("Conv2D", [real(&[2, 3, 3, 4]), real(filter)]),
            &[1, 2, 1, 1],
            "SAME",
        )
    };
    let volume = |image: &[usize]| op("Conv3D", [real(image), real(&[2, 1, 2, 2, 2])]);
    let dilation = op("Dilation2D", [distinct(&[1, 4, 4, 2]), real(&[2, 2, 2])]);
    let image_patches =
        op("ExtractImagePatches", [real(&[2, 4, 3, 2])]).attr("rates", vec![1, 2, 1, 1]);
    let volume_patches = op("ExtractVolumePatches", [real(&[2, 3, 2, 3, 2])]);
    cases.extend([
        grouped(&[2, 2, 2, 6]).twice(),
        grouped(&[2, 2, 1, 8]).twice(),
        window(
            op("Conv2D", [real(&[1, 3, 4, 2]), real(&[2, 2, 1, 4])]),
            &[1, 2, 2, 1],
            "SAME",
        )
        .twice(),
        window(volume(&[1, 3, 2, 3, 2]), &[1, 2, 1, 1, 1], "SAME").twice(),
        window(volume(&[1, 2, 3, 2, 3]), &[1; 5], "VALID")
            .attr("data_format", "NCDHW")
            .attr("dilations", vec![1, 1, 2, 1, 1]),
        window(dilation, &[1, 2, 1, 1], "SAME").attr("rates", vec![1, 1, 2, 1]),
        window(image_patches, &[1, 1, 2, 1], "SAME")
            .attr("ksizes", vec![1, 2, 2, 1])
            .twice(),
        window(volume_patches, &[1, 1, 1, 2, 1], "SAME").attr("ksizes", vec![1, 2, 2, 2, 1]),
    ]);
    cases
}

fn pools() -> Vec<Case> {
    let (images, volumes) = (
        || distinct(&[2, 3, 4, 2]),
        || distinct(&[1, 3, 2, 4, 2]).single(),
    );
    let last =
        |name| window(op(name, [images()]), &[1, 1, 2, 1], "SAME").attr("ksize", vec![1, 2, 3, 1]);
    let first = |name, padding| {
        let case = window(op(name, [images()]), &[1, 1, 2, 1], padding);
        case.attr("ksize", vec![1, 1, 2, 2])
            .attr("data_format", "NCHW")
    };
    let solid = |name| {
        window(op(name, [volumes()]), &[1, 1, 1, 2, 1], "SAME").attr("ksize", vec![1, 2, 2, 2, 1])
    };
    let (size, strides) = (|| ints(&[1, 2, 2, 1]), || ints(&[1, 1, 2, 1]));
    let mut cases = vec![
        last("AvgPool"),
        last("MaxPool"),
        first("AvgPool", "VALID"),
        first("MaxPool", "VALID"),
        first("MaxPool", "EXPLICIT").attr("explicit_paddings", vec![0, 0, 0, 0, 1, 0, 1, 1]),
        op("MaxPoolV2", [images(), size(), strides()]).attr("padding", "SAME"),
        last("MaxPoolWithArgmax"),
        last("MaxPoolWithArgmax")
            .attr("include_batch_in_index", true)
            .attr("Targmax", DType::I32),
        solid("AvgPool3D"),
        solid("MaxPool3D"),
    ];
    // The ops of second derivatives have gradients too.
    let picking = |name: &'static str, pool: &'static str, images: Input, size: &'static [i64]| {
        formula(name, [images.clone().fixed(), images], move |b, x| {
            let windowed = |name, inputs: &[_]| {
                let call = b.call(name).inputs(inputs).attr("padding", "SAME");
                let ones = vec![1; size.len()];
                if name.ends_with("V2") {
                    let listed = |sizes: &[i64]| b.vector(sizes).cast(DType::I32);
                    return call.inputs(&[listed(size), listed(&ones)]).output();
                }
                call.attr("ksize", size.to_vec())
                    .attr("strides", ones)
                    .output()
            };
            vec![windowed(name, &[x[0], windowed(pool, &x[..1]), x[1]])]
        })
    };
    cases = cases.into_iter().map(Case::twice).collect();
    cases.extend([
        picking("MaxPoolGradGrad", "MaxPool", images(), &[1, 2, 2, 1]),
        picking("MaxPoolGradGradV2", "MaxPoolV2", images(), &[1, 2, 2, 1]),
        picking(
            "MaxPool3DGradGrad",
            "MaxPool3D",
            volumes(),
            &[1, 2, 2, 2, 1],
        ),
    ]);
    cases
}

fn normalization() -> Vec<Case> {
    let (vector, variance) = (
        || real(&[2]).single(),
        || real(&[2]).within(0.5, 2.0).single(),
    );
    let fused = |name, dims: &[usize], format, is_training| {
        let inputs = [
            real(dims).single(),
            vector(),
            vector(),
            vector().fixed(),
            variance().fixed(),
        ];
        let case = op(name, inputs)
            .attr("data_format", format)
            .attr("is_training", is_training);
        case.attr("epsilon", 0.1).outputs(&[0]).twice()
    };
    let global = |is_scaled| {
        let (vector, variance) = (|| real(&[2]), real(&[2]).within(0.5, 2.0));
        let inputs = [real(&[1, 2, 2, 2]), vector(), variance, vector(), vector()];
        let case = op("BatchNormWithGlobalNormalization", inputs).attr("variance_epsilon", 0.1);
        case.attr("scale_after_normalization", is_scaled)
            .graph_version(8)
    };
    let mut cases = vec![
        op("LRN", [real(&[1, 2, 2, 5]).single()])
            .attr("depth_radius", 1)
            .attr("bias", 2.0)
            .attr("alpha", 0.7)
            .attr("beta", 0.75),
    ];
    for flag in [true, false] {
        cases.extend([
            fused("FusedBatchNorm", &[2, 1, 3, 2], "NHWC", flag),
            fused("FusedBatchNormV2", &[2, 2, 1, 3], "NCHW", flag),
            fused("FusedBatchNormV3", &[2, 1, 3, 2], "NHWC", flag),
            fused("FusedBatchNormV3", &[1, 2, 1, 3, 2], "NDHWC", flag),
            fused("FusedBatchNormV3", &[1, 2, 2, 1, 3], "NCDHW", flag),
            global(flag),
        ]);
    }
    cases
}

fn others() -> Vec<Case> {
    let lstm = |name, clip: f32, has_peepholes| {
        let dims: [&[usize]; 8] = [
            &[3, 2, 1],
            &[2, 2],
            &[2, 2],
            &[3, 8],
            &[2],
            &[2],
            &[2],
            &[8],
        ];
        let inputs = [longs(&[3]).shaped(&[])]
            .into_iter()
            .chain(dims.map(|dims| real(dims).single()));
        let case = op(name, inputs)
            .attr("cell_clip", clip)
            .attr("use_peephole", has_peepholes);
        case.outputs(&[1, 6]).step(2e-3)
    };
    vec![
        op("TopK", [distinct(&[5])]).attr("k", 2).graph_version(6),
        op("TopKV2", [distinct(&[2, 2, 4]), int(3)]).twice(),
        op("ApproxTopK", [distinct(&[2, 4]).single()])
            .attr("k", 2)
            .attr("is_max_k", false),
        op("NthElement", [distinct(&[2, 4]), int(1)]).attr("reverse", true),
        lstm("BlockLSTM", 3.0, true),
        lstm("BlockLSTM", 0.3, false).attr("forget_bias", 0.5),
        lstm("BlockLSTMV2", 0.0, true),
        lstm("BlockLSTMV2", 0.0, false).outputs(&[6]),
    ]
}
