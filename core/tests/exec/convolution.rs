//! The vectorized convolutions against the plain sum, at sizes that leave every kind of remainder.

use super::run;
use litelens::exec::Tensor;

fn random(rng: &mut fastrand::Rng, shape: &[usize]) -> Tensor {
    let values = (0..shape.iter().product()).map(|_: usize| rng.f32() - 0.5);
    Tensor::new(shape, values.collect::<Vec<_>>()).unwrap()
}

fn ty(shape: &[usize]) -> String {
    format!("tensor<{}f32>", shape.iter().map(|size| format!("{size}x")).collect::<String>())
}

#[test]
fn convolutions_agree_with_the_plain_sum() {
    let mut rng = fastrand::Rng::with_seed(1);
    for case in 0..120 {
        let (is_depthwise, is_winograd) = (case % 2 == 1, case % 12 == 0);
        let mut pick = |range, fixed| if is_winograd { rng.usize(fixed) } else { rng.usize(range) };
        let [height, width] = [pick(1..12, 14..19), pick(1..12, 14..19)];
        let [inputs, outputs] = [pick(1..40, 16..24), pick(1..70, 16..24)];
        let [size, stride, dilation] = [pick(1..5, 3..4), pick(1..4, 1..2), pick(1..3, 1..2)];
        let outputs = if is_depthwise { inputs } else { outputs };
        let filter = [if is_depthwise { 1 } else { outputs }, size, size, inputs];
        let result = [1, height.div_ceil(stride), width.div_ceil(stride), outputs];
        let operands = [&[1, height, width, inputs][..], &filter, &[outputs]];
        let ([x, w, b], y) = (operands.map(ty), ty(&result));
        let name = if is_depthwise { "depthwise_conv_2d" } else { "conv_2d" };
        let text = format!(
            r#"func.func @main(%x: {x}, %w: {w}, %b: {b}) -> {y} {{
              %y = "tfl.{name}"(%x, %w, %b) {{padding = "SAME", stride_h = {stride}, stride_w = {stride},
                dilation_h_factor = {dilation}, dilation_w_factor = {dilation}}} : ({x}, {w}, {b}) -> {y}
              return %y : {y}
            }}"#
        );
        let operands = operands.map(|shape| random(&mut rng, shape));
        let got = run(&text, &operands).unwrap().remove(0);
        assert_eq!(got.shape(), result);

        let [x, w, b] = operands.each_ref().map(|tensor| tensor.floats().unwrap());
        let source = |len: usize, at: usize, tap: usize| {
            let reach = (len.div_ceil(stride) - 1) * stride + (size - 1) * dilation + 1;
            let at = (at * stride + tap * dilation).checked_sub(reach.saturating_sub(len) / 2);
            at.filter(|&at| at < len)
        };
        for (at, &got) in got.floats().unwrap().iter().enumerate() {
            let (pixel, output) = (at / outputs, at % outputs);
            let (channels, own) =
                if is_depthwise { (output..output + 1, 0) } else { (0..inputs, output) };
            let mut sum = b[output];
            for tap in 0..size * size {
                let row = source(height, pixel / result[2], tap / size);
                if let Some((row, column)) = row.zip(source(width, pixel % result[2], tap % size)) {
                    let (x, w) = (
                        &x[(row * width + column) * inputs..],
                        &w[(own * size * size + tap) * inputs..],
                    );
                    sum += channels.clone().map(|at| x[at] * w[at]).sum::<f32>();
                }
            }
            assert!((got - sum).abs() < 1e-4, "{got} is not {sum} at {at} in {text}");
        }
    }
}
