"""lw.from_onnx(), beside ONNX's reference evaluator."""

import subprocess

import numpy as np
import pytest

import loopwright as lw

onnx = pytest.importorskip("onnx")
from onnx.reference import ReferenceEvaluator  # noqa: E402

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def model_of(text, opset=20, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(a, name) for name, a in weights.items()
    )
    return model


def check(model, run, **inputs):
    for ours, theirs in zip(
        run(**inputs), ReferenceEvaluator(model).run(None, inputs), strict=True
    ):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def encoder():
    """As exporters spell it, with the arithmetic of its shapes."""
    text = """(int64[batch, length] ids) => (float[batch, length, 32] y, int64[3] size) {
        zero = Constant<value_ints = [0]>()
        one = Constant<value_ints = [1]>()
        heads = Constant<value_ints = [4, -1]>()
        shape = Shape(ids)
        length = Gather(shape, one)
        places = Slice(Places, zero, length, zero)
        words = Gather(Words, ids)
        x = Add(words, places)
        apart = Concat<axis = 0>(shape, heads)
        q0 = MatMul(x, W)
        q1 = Reshape(q0, apart)
        q = Transpose<perm = [0, 2, 1, 3]>(q1)
        k = Transpose<perm = [0, 2, 3, 1]>(q1)
        scores = MatMul(q, k)
        p = Softmax(scores)
        o = MatMul(p, q)
        back = Transpose<perm = [0, 2, 1, 3]>(o)
        size = Shape(x)
        joined = Reshape(back, size)
        gated = HardSigmoid(joined)
        y = LayerNormalization(gated, Gain)
    }"""
    return model_of(
        text, Words=normal(50, 32), Places=normal(40, 32), W=normal(32, 32) / 8, Gain=normal(32)
    )


def ids_of(*shape):
    return RANDOM.integers(-50, 50, shape)


def test_symbolic_axes_and_external_data_compile_once(tmp_path):
    model = encoder()
    stored = onnx.load_from_string(model.SerializeToString())
    onnx.save(stored, tmp_path / "model.onnx", save_as_external_data=True, location="data")
    run = lw.from_onnx(tmp_path / "model.onnx", threads=2)
    for shape in (1, 9), (3, 40), (2, 1):
        check(model, run, ids=ids_of(*shape))
    assert len(run._variants) == 1
    with pytest.raises(lw.Error, match="do not broadcast"):
        run(ids_of(1, 41))
    with pytest.raises(lw.Error, match="bounds"):
        run(ids_of(1, 4) + 100)
    with (tmp_path / "data").open("ab") as file:
        file.write(b"more")
    with pytest.raises(lw.Error, match="has changed"):
        run(ids_of(1, 4))
    stored.graph.initializer[0].external_data[0].value = "../data"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(stored.SerializeToString())
    with pytest.raises(lw.Error, match="outside"):
        lw.from_onnx(tmp_path / "inner/model.onnx")
    (tmp_path / "data").unlink()
    with pytest.raises(lw.Error, match="cannot read the weight 'Words'"):
        lw.from_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize("fill", [0, 2])
def test_attention_that_zeroes_its_nans_is_fused(fill):
    model = model_of(f"""(float[2, 40, 16] q, float[2, 16, 50] k, float[2, 50, 16] v,
        float[40, 50] m) => (float[2, 40, 16] y) <float z = {{{fill}}}> {{
        s = MatMul(q, k)  t = Add(s, m)  p = Softmax(t)
        n = IsNaN(p)  w = Where(n, z, p)  y = MatMul(w, v) }}""")
    mask = np.zeros((40, 50), np.float32)
    mask[3], mask[5, 7], mask[6, 9], mask[8, :45] = -np.inf, np.nan, np.inf, -np.inf
    inputs = {"q": normal(2, 40, 16), "k": normal(2, 16, 50), "v": normal(2, 50, 16), "m": mask}
    run = lw.from_onnx(model)
    check(model, run, **inputs)
    plan = str(lw.Schedule(run.function(**inputs)).auto("cpu"))
    assert ("\n  one pass" in plan) == (fill == 0)


def test_a_weight_may_be_used_twice_and_start_at_any_byte(tmp_path):
    model = model_of(
        "(float[20, 32] x) => (float[20, 32] y) { t = MatMul(x, w)  y = Gemm<transB = 1>(t, w) }"
    )
    odd = onnx.numpy_helper.from_array(np.ones(99, np.uint8), "odd")
    model.graph.initializer.extend([odd, onnx.numpy_helper.from_array(normal(32, 32), "w")])
    stored = onnx.load_from_string(model.SerializeToString())
    onnx.save(stored, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    check(model, lw.from_onnx(tmp_path / "model.onnx"), x=normal(20, 32))


def test_a_scale_is_applied_in_float32():
    text = "(float[10] x) => (float[n] y) <float[1] by = {0.7}> { y = Resize(x, , by) }"
    assert lw.from_onnx(model_of(text))(normal(10))[0].shape == (7,)


def test_operators_of_older_files():
    model = model_of("""(float[1, 8, 3, 5] x) => (float[1, 2, 9, 20] y)
        <float[4] by = {1, 1, 1.5, 2}> {
        a = HardSigmoid(x)  b = Elu(x)  c = LeakyRelu(b)  d = Add(a, c)
        e = DepthToSpace<blocksize = 2>(d)  y = Resize<mode = "cubic">(e, , by) }""")
    model.opset_import[0].version = 13
    check(model, lw.from_onnx(model), x=normal(1, 8, 3, 5))


def test_a_shape_may_be_an_input():
    model = model_of(
        "(float[n, 6] x, int64[2] to) => (float[a, b] y) { r = Reshape(x, to)\n y = Softmax(r) }"
    )
    run = lw.from_onnx(model)
    for rows, to in (2, [3, 4]), (2, [4, -1]), (4, [4, -1]), (0, [0, 6]):
        if rows:
            check(model, run, x=normal(rows, 6), to=np.array(to))
        else:
            assert run(normal(0, 6), np.array(to))[0].shape == (0, 6)


def test_a_symbolic_axis_may_broadcast():
    model = model_of("(float[a] x, float[b] z) => (float[c] y) { y = Sub(x, z) }")
    run = lw.from_onnx(model)
    for a, b in (3, 3), (1, 4), (5, 1), (6, 6):
        check(model, run, x=normal(a), z=normal(b))


def test_an_image_of_any_size():
    text = """(float[1, 3, h, w] x) => (float[1, 10] y) {
        c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, W, B)
        r = Relu(c)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        m = GlobalAveragePool(p)
        y = Flatten(m)
    }"""
    model = model_of(text, W=normal(10, 3, 3, 3), B=normal(10))
    run = lw.from_onnx(model)
    for size in (12, 9), (5, 21):
        check(model, run, x=normal(1, 3, *size))
    assert len(run._variants) == 1


def test_what_is_wrong_is_named(tmp_path):
    with pytest.raises(lw.Error, match="lack: Det, NonZero"):
        lw.from_onnx(model_of("(float[2, 2] x) => (int64[0, n] y) { d = Det(x)\n y = NonZero(d) }"))
    (tmp_path / "text.onnx").write_text("not a model")
    for name in "text.onnx", "absent.onnx":
        with pytest.raises(lw.Error, match=name):
            lw.from_onnx(tmp_path / name)
    run = lw.from_onnx(encoder())
    with pytest.raises(lw.Error, match=r"takes \['ids'\], not \['tokens'\]"):
        run(tokens=ids_of(1, 2))
    with pytest.raises(lw.Error, match="'ids' must be int64.*not float32"):
        run(normal(1, 2))


def test_a_model_exports_as_c_with_its_weights_in_a_file(tmp_path):
    model, ids = encoder(), ids_of(1, 3)
    function = lw.from_onnx(model).function(ids)
    lw.export(function, "cpu", tmp_path, schedule="auto", sizes={"batch": 1}, weights_file=True)
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "model.h"
        int main(int count, char** arguments) {{
          const int64_t ids[] = {{{", ".join(map(str, ids[0]))}}};
          float* y; int64_t* size; void* storage;
          if (model(ids, 1, 3, &y, &size, &storage) != 2) return 3;
          if (model_load(arguments[1]) || model(ids, 1, 3, &y, &size, &storage))
            return puts(model_error()), 1;
          for (int at = 0; at < 96; ++at) printf("%.9g ", y[at]);
          model_free(storage);
        }}""")
    subprocess.run(["cc", "-O1", "main.c", "model.c", "-lm", "-pthread"], cwd=tmp_path, check=True)

    def run(weights):
        return subprocess.run(["./a.out", weights], cwd=tmp_path, capture_output=True, text=True)

    expected = ReferenceEvaluator(model).run(None, {"ids": ids})[0].ravel()
    np.testing.assert_allclose(
        np.array(run("model.weights").stdout.split(), float), expected, atol=1e-4
    )
    (tmp_path / "other").write_bytes(bytes((tmp_path / "model.weights").stat().st_size))
    assert "not the one" in run("other").stdout
