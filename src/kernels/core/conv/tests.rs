use millrace_graph::AttrValue;
use millrace_tensor::{Code, Result, Tensor};

use crate::testing::{assert_close, floats, ramp, run};

type Attrs = Vec<(&'static str, AttrValue)>;

fn attrs(padding: &str, lists: &[(&'static str, &[i64])]) -> Attrs {
    let lists = lists
        .iter()
        .map(|&(name, list)| (name, list.to_vec().into()));
    lists.chain([("padding", padding.into())]).collect()
}

fn sizes(tensor: &Tensor) -> Tensor {
    Tensor::from_slice(&[4], &tensor.dims::<4>("").unwrap().map(|size| size as i32)).unwrap()
}

fn one(op: &str, attrs: &Attrs, inputs: &[&Tensor]) -> Result<Tensor> {
    Ok(run(
        op,
        attrs,
        &inputs.iter().copied().cloned().collect::<Vec<_>>(),
    )?
    .remove(0))
}

fn dot(a: &Tensor, b: &Tensor) -> f32 {
    assert_eq!(a.shape(), b.shape());
    a.values::<f32>()
        .unwrap()
        .iter()
        .zip(b.values::<f32>().unwrap())
        .map(|(a, b)| a * b)
        .sum()
}

#[test]
fn same_padding_puts_the_odd_pixel_after() {
    let attrs = attrs("SAME", &[("strides", &[1, 1, 2, 1])]);
    let (image, filter) = ([1, 2, 3, 4], [1, 10, 100]);
    let inputs = [
        &Tensor::from_slice(&[1, 1, 4, 1], &image).unwrap(),
        &Tensor::from_slice(&[1, 3, 1, 1], &filter).unwrap(),
    ];
    assert_eq!(
        one("Conv2D", &attrs, &inputs)
            .unwrap()
            .values::<i32>()
            .unwrap(),
        [321, 43]
    );
    let inputs = [
        &floats(&[1, 1, 4, 1], &image.map(|x| x as f32)),
        &floats(&[1, 3, 1, 1], &filter.map(|x| x as f32)),
    ];
    assert_close(
        &one("Conv2D", &attrs, &inputs).unwrap(),
        &floats(&[1, 1, 2, 1], &[321.0, 43.0]),
    );
}

#[test]
fn channels_may_come_first() {
    let mut attrs = attrs(
        "EXPLICIT",
        &[
            ("strides", &[1; 4]),
            ("explicit_paddings", &[0, 0, 0, 0, 0, 0, 1, 0]),
        ],
    );
    attrs.push(("data_format", "NCHW".into()));
    let inputs = [
        &floats(&[1, 2, 1, 2], &[1.0, 2.0, 3.0, 4.0]),
        &floats(&[1, 1, 2, 2], &[1.0, 0.0, 10.0, -1.0]),
    ];
    assert_close(
        &one("Conv2D", &attrs, &inputs).unwrap(),
        &floats(&[1, 2, 1, 3], &[0.0, 31.0, 42.0, 0.0, -3.0, -4.0]),
    );
}

/// A convolution is linear in each operand, so `<conv(x, w), g> = <x, dx(w, g)> = <w, dw(x, g)>`.
#[test]
fn gradients_are_adjoint_to_the_convolution() {
    let margins: &[i64] = &[0, 0, 2, 0, 1, 3, 0, 0];
    for attrs in [
        attrs("SAME", &[("strides", &[1, 2, 3, 1])]),
        attrs(
            "VALID",
            &[("strides", &[1; 4]), ("dilations", &[1, 2, 1, 1])],
        ),
        attrs(
            "EXPLICIT",
            &[("strides", &[1, 2, 2, 1]), ("explicit_paddings", margins)],
        ),
    ] {
        for (op, filter) in [
            ("Conv2D", [6, 5]),
            ("Conv2D", [3, 4]),
            ("Conv2D", [1, 6]),
            ("DepthwiseConv2dNative", [6, 2]),
        ] {
            let (image, filter) = (ramp(&[2, 7, 8, 6]), ramp(&[[3, 2], filter].concat()));
            let output = one(op, &attrs, &[&image, &filter]).unwrap();
            let gradient = ramp(output.shape());
            let of_image = one(
                &format!("{op}BackpropInput"),
                &attrs,
                &[&sizes(&image), &filter, &gradient],
            )
            .unwrap();
            let of_filter = one(
                &format!("{op}BackpropFilter"),
                &attrs,
                &[&image, &sizes(&filter), &gradient],
            )
            .unwrap();
            assert_eq!(
                [dot(&of_image, &image), dot(&of_filter, &filter)],
                [dot(&output, &gradient); 2]
            );
        }
    }
}

#[test]
fn misfits_are_refused() {
    let valid = attrs("VALID", &[("strides", &[1; 4])]);
    let (image, filter) = (ramp(&[1, 3, 3, 4]), ramp(&[2, 2, 4, 1]));
    let results = [
        one("Conv2D", &valid, &[&image, &ramp(&[2, 2, 3, 1])]),
        one("Conv2D", &valid, &[&image, &ramp(&[2, 2, 2, 3])]),
        one("Conv2D", &valid, &[&image, &ramp(&[5, 2, 4, 1])]),
        one(
            "Conv2D",
            &attrs("VALID", &[("strides", &[1, 0, 1, 1])]),
            &[&image, &filter],
        ),
        one(
            "Conv2D",
            &attrs(
                "SAME",
                &[("strides", &[1; 4]), ("dilations", &[1, i64::MAX, 1, 1])],
            ),
            &[&image, &filter],
        ),
        one(
            "Conv2DBackpropInput",
            &valid,
            &[&sizes(&image), &filter, &ramp(&[1, 3, 2, 1])],
        ),
    ];
    for result in results {
        assert_eq!(result.unwrap_err().code(), Code::InvalidArgument);
    }
}
