"""Schedules, traces and the table of primitives."""

import ast
import inspect
import pickle
from pathlib import Path

import pytest
from support import MATMUL, axpy, python_blocks, refused

import loopwright as lw
from loopwright import T


def examples():
    """The programs of the reference, each with the steps that it shows."""
    blocks = iter(python_blocks("docs/reference/primitives.md"))
    for block in blocks:
        if block.startswith("@"):
            program = block
        else:
            yield pytest.param(program, block, id=block.splitlines()[-1].partition("(")[0])
            next(blocks)


def assert_python_agrees(program, steps):
    parsed, run = lw.Schedule(lw.parse_module(program)), lw.Schedule(lw.parse_module(program))
    parsed.apply_text(steps)
    with run.together():
        exec(steps, {"sch": run, "T": T, "IndexMap": lw.IndexMap})
    assert run.module.to_text() == parsed.module.to_text()
    assert run.trace.to_text() == parsed.trace.to_text()
    return run


@pytest.mark.parametrize(("program", "steps"), list(examples()))
def test_each_example_of_the_reference_is_python(program, steps):
    assert_python_agrees(program, assert_python_agrees(program, steps).trace.to_text())


@pytest.mark.parametrize(
    "steps",
    [
        'sch.transform_layout("C", ("write", 0), lambda *at: (*at[::-1],))',
        'sch.transform_layout("C", "A", index_map=lambda i, *rest: (i // 4, *rest, i % 4), '
        "pad_value=lambda *at: 0.0)",
        'sch.transform_layout("C", "B", IndexMap.from_func(lambda *x: (x[1], x[0]), ndim=2))',
        'sch.transform_layout("C", "A", lambda i, j: (m - 1 - i, j))',
        'sch.version(["C"], lambda: m >= 16 and n % 4 == 0)',
        'i, j, k = sch.get_loops("C")\nsch.version(["C"], lambda: min(m, n) < 4 or k == 1)',
        'sch.transform_layout("C", "A", lambda i, j: (i, j // 4, j % 4), '
        "lambda i, j, k: 1.0 if i > 2 else 0.0)",
        'i, j, k = sch.get_loops("C")\nsch.reorder(ordered_loops=[j, i])\nsch.fuse(*[j, i])',
        "sch.seed(3)\nv = sch.sample_categorical([2, 4], [0.5, 0.5])\n"
        'sch.split(sch.get_loops("C")[0], [None, v, v * 2, sch.get(v)])',
        'sch.annotate("C", "note", {"a": [1, 2.5, True], "b": T.int64(3)})\nsch.mod.show()',
    ],
)
def test_each_spelling_of_a_schedule_file_is_python(steps):
    assert_python_agrees(MATMUL, steps)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_automatic_trace_is_python(target):
    sch = lw.Schedule(lw.parse(MATMUL))
    explanation = sch.auto(target, {"m": 256, "n": 256, "k": 256})
    assert explanation[0].plan in str(explanation)
    assert (
        assert_python_agrees(MATMUL, sch.trace.to_text()).function.difference(sch.function) is None
    )


def test_every_primitive_is_a_method_with_a_stub():
    stub = ast.parse(Path(lw.__file__).with_name("_primitives.pyi").read_text())
    stubbed = {node.name for node in ast.walk(stub) if isinstance(node, ast.FunctionDef)}
    for primitive in lw.primitives():
        for name in (primitive.name, *primitive.aliases):
            method = getattr(lw.Schedule, name)
            assert name in stubbed and method.__doc__ == primitive.summary
            names = [parameter.name for parameter in primitive.parameters]
            assert list(inspect.signature(method).parameters) == ["self", *names]


def test_python_adds_loops_and_functions():
    def tile(sch, loops, size):
        outer, inner = zip(*(sch.split(loop, [None, size]) for loop in loops), strict=True)
        sch.reorder(*outer, *inner)
        return inner

    sch = lw.Schedule(lw.parse(MATMUL))
    inner = tile(sch, sch.get_loops("C"), 4)
    assert [sch.get(loop).extent for loop in inner] == [4, 4, 4]
    assert [each.kind for each in sch.get("C").iterators] == ["spatial", "spatial", "reduce"]
    lw.check(lw.compile(sch, target="cpu"), sch, sizes={"m": 5, "n": 6, "k": 7})


def test_a_refused_step_changes_nothing():
    sch = lw.Schedule(lw.parse(MATMUL))
    i, j, k = sch.get_loops("C")
    with refused("parallel(step)", __file__) as caught:
        sch.parallel(k)
    assert caught.value.code == "refused" and "iteration" in caught.value.witness
    with refused("parallel(step)"), sch.together():
        sch.split(i, [None, 2])
        sch.parallel(k)
    assert len(sch.trace) == 1


def test_wrong_arguments_of_a_step_are_errors():
    sch = lw.Schedule(lw.parse(MATMUL))
    i, j, _ = sch.get_loops("C")
    endless = []
    endless.append(endless)
    foreign = lw.Schedule(axpy).get_loops("Y")[0]
    sch.split(j, [None, 2])
    for step, text in [
        (lambda: sch.split(i), "`factors` is missing"),
        (lambda: sch.split(i, [None, 2], colour=1), "no parameter `colour`"),
        (lambda: sch.split("C", [None, 2]), "must be a loop"),
        (lambda: sch.split(i, [None, 2.5]), "list of integers"),
        (lambda: sch.split(i, [None, 2**70]), "list of integers"),
        (lambda: sch.split(i, object()), "not object"),
        (lambda: sch.split(i, endless), "nested"),
        (lambda: sch.split(j, [None, 2]), "no longer in the function"),
        (lambda: sch.unroll(foreign), "unroll(i)"),
        (lambda: sch.transform_layout("C", "A", lambda i, j: "text"), "not str"),
    ]:
        with refused(text):
            step()


def test_traces_replay_and_decisions_change():
    sch = lw.Schedule(axpy)
    size = sch.sample_categorical([2, 4], [0.5, 0.5], decision=0)
    sch.split(sch.get_loops("Y")[0], [None, size])
    assert size == 2 and sch.trace.steps[0].decision == 0
    other = lw.Schedule(axpy)
    other.apply(lw.Trace.from_json(sch.trace.to_json()).with_decision(0, 1))
    assert other.get(other.get_loops("Y")[1]).extent == 4
    assert pickle.loads(pickle.dumps(sch)).function.difference(sch.function) is None


def test_a_copy_is_independent():
    sch = lw.Schedule(axpy)
    (i,) = sch.get_loops("Y")
    sch.copy().parallel(i)
    lw.compile(sch, "interp", schedule=lambda copy: copy.parallel(i))
    assert sch.get(i).kind == "serial"
