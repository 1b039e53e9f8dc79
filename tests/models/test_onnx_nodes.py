"""ONNX's own tests of single operators. Each is refused, or gives the right values."""

import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import loopwright as lw

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = collect_testcases()
OUTCOMES = Counter()
# The outputs were recorded with a rounding after each step, and we keep sums in float32.
TWO_STEPS = {"float16": 2**-9, "bfloat16": 2**-6}


def array_of(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.fixture(scope="module", autouse=True)
def report(request):
    yield
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\nONNX {onnx.__version__} has {len(CASES)} node tests: {dict(OUTCOMES)}")


def compare(results, outputs, case):
    for ours, theirs in zip(results, map(array_of, outputs), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            rtol = max(case.rtol, TWO_STEPS.get(ours.dtype.name, 0))
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol, case.atol)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    ((inputs, outputs),) = case.data_sets
    arrays = list(map(array_of, inputs))
    try:
        model = lw.from_onnx(case.model, threads=1)
        results = model(*arrays)
    except lw.Error as error:
        if error.code != "unsupported":
            raise
        OUTCOMES["refused"] += 1
        pytest.skip(error.message.rpartition(": ")[2])
    try:
        compare(results, outputs, case)
        OUTCOMES["as recorded"] += 1
    except AssertionError:
        # Some graphs cannot give their recorded outputs, as ONNX's own evaluator shows.
        named = dict(zip(model.input_names, arrays, strict=True))
        compare(results, ReferenceEvaluator(case.model).run(None, named), case)
        OUTCOMES["as ONNX's evaluator, which differs from the record"] += 1
