"""The analyzer, reports, export, saved kernels, tuning, notebooks and the command."""

import ctypes
import html.parser
import json
import pickle
import subprocess
import sys

import numpy as np
from support import MATMUL, ROOT, axpy, doubled, integers, refused

import loopwright as lw

PROGRAMS = ROOT / "examples/programs"


def test_the_analyzer_bounds_proves_and_simplifies():
    analyzer, i, j = lw.Analyzer(), lw.Var("i"), lw.Var("j")
    analyzer.bind(i, 10)
    analyzer.bind(j, 4)
    assert analyzer.bounds(i * 4 + j) == (0, 39, True, False)
    assert analyzer.congruence(i * 6 + 4) == (6, 4)
    assert analyzer.simplify(lw.parse_expr("(i * 4 + j) // 4", i=i, j=j)).same_as(i)
    with analyzer:
        analyzer.assume(i < 9)
        assert analyzer.prove(i <= 8)
    verdict = analyzer.prove(i <= 8)
    assert not verdict and verdict.answer is False and verdict.point[i] == 9
    tile = lw.IntSet.box([(i * 4, 4)]) & lw.IntSet.box([(0, 40)])
    assert tile.is_subset_of(lw.IntSet([j], j >= 0), analyzer)
    assert analyzer.prove(tile.bounding_box(analyzer)[0].max == i * 4 + 3)


def test_a_memory_report_has_the_commands_figures():
    report = lw.memory_report(lw.load(PROGRAMS / "blur.tir"), schedule=PROGRAMS / "blur.schedule")
    assert (report.buffers[0].name, report.buffers[0].shape) == ("bright", (31, 128))
    assert report.peak_bytes == report.scopes["global"].peak_bytes == 31 * 128 * 4
    arguments = ["memory", "blur.tir", "--schedule", "blur.schedule", "--json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "loopwright", *arguments], cwd=PROGRAMS
    )
    assert json.loads(printed) == json.loads(report.to_json())


def test_auto_fits_a_scratchpad_and_the_report_draws_it():
    target = lw.Target("cpu", capacities={"spm": 4096}, copy_engines={"spm": ("start", "wait")})
    assert pickle.loads(pickle.dumps(target)) == target
    blur = lw.load(PROGRAMS / "blur.tir")
    report = lw.memory_report(blur, target, schedule="auto")
    assert report.scopes["spm"].bytes_out == 60 * 128 * 4
    assert max(buffer.offset + buffer.bytes for buffer in report.buffers) <= 4096
    assert "capacity: 4,096 bytes" in report.to_html()
    assert report._repr_html_().count("<") == 2
    assert lw.memory_report(blur, passes=["place_allocations"]).buffers[0].shape == (60, 128)


def test_a_target_describes_its_machine():
    target = lw.Target("cuda:sm_90", multiprocessors=28, capacities={"shared": 1024})
    assert (target.machine["multiprocessors"], target.capacity("shared")) == (28, 1024)
    for each in (target, lw.Target("cpu", threads=7, capacities={"spm": 64})):
        assert pickle.loads(pickle.dumps(each)) == each
    with refused("cores", "threads"):
        lw.Target("cpu", cores=2)
    with refused("gpu"):
        lw.compile(axpy, "gpu")


def test_exported_source_builds_alone(tmp_path):
    assert set(lw.export(axpy, "cpu", tmp_path, schedule="auto")) == {"axpy.h", "axpy.c"}
    subprocess.run("cc -shared -fPIC -pthread axpy.c -o axpy.so".split(), cwd=tmp_path, check=True)
    x, y = integers(9), np.zeros(9, np.float32)
    scalars = ctypes.c_float(2), ctypes.c_int64(9)
    assert ctypes.CDLL(tmp_path / "axpy.so").axpy(x.ctypes, y.ctypes, *scalars) == 0
    np.testing.assert_array_equal(y, 2 * x)
    assert "__global__" in lw.emit(axpy, "cuda")
    assert "T.sblock" not in str(lw.lower(axpy))


def test_a_saved_kernel_runs(tmp_path):
    kernel, x = lw.compile(doubled(), "cpu"), integers(2, 3)
    kernel.save(tmp_path / "k")
    for loaded in (lw.load_kernel(tmp_path / "k"), pickle.loads(pickle.dumps(kernel))):
        np.testing.assert_array_equal(loaded(x), 2 * x)
    assert kernel.time(x, seconds=0).compute.samples >= 5


def test_check_finds_a_wrong_kernel():
    right = lw.parse(MATMUL)
    wrong = lw.compile(lw.parse(right.to_text().replace("] * B[", "] + B[")), "cpu")
    with refused() as caught:
        lw.check(wrong, right, {"A": integers(3, 4)}, sizes={"n": 2})
    assert caught.value.code == "check_failed"


def test_tune_searches_a_space_and_shows_a_bar(capsys):
    sch = lw.Schedule(axpy)
    sch.split(sch.get_loops("Y")[0], [None, sch.sample_categorical([2, 4], [0.5, 0.5])])
    y = integers(64)
    best = lw.tune(sch, "cpu", [integers(64), y, 2.0], budget=600)
    assert (best.tried, best.failed) == (3, 0) and best.seconds <= best.auto_seconds
    np.testing.assert_array_equal(y, integers(64))
    lw.check(lw.compile(best.schedule, "cpu"), axpy, {"a": 2}, sizes={"n": 70})
    bar = capsys.readouterr().err
    assert "tuning axpy: 100%" in bar and "3 tried" in bar


def test_tune_raises_its_workers_errors():
    with refused("cannot tune for sim"):
        lw.tune(doubled(), "sim", sizes={"m": 2, "n": 2}, progress=False)
    with refused('size "n"'):
        lw.tune(doubled(), "cpu", sizes={"m": 2})


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def test_notebooks_show_names_as_text():
    name = "</pre><script>alert(1)</script><b onclick=x>&amp;"
    f = lw.FunctionBuilder(name)
    f.output(f.compute(name, [8], lambda i: 1.0))
    function = f.build()
    shown = function._repr_html_()
    assert Page(shown).text.strip() == function.to_text().strip() and "color:" in shown
    sch = lw.Schedule(function)
    sch.vectorize(sch.split(sch.get_loops(name)[0], [2, 4])[1])
    for each in (function, sch, sch.trace, sch.module):
        assert Page(each._repr_html_()).tags <= {
            "div",
            "pre",
            "span",
            "details",
            "summary",
            "style",
        }
        assert name in Page(each._repr_html_()).text
    text = Page(sch._repr_html_()).text
    assert all(line in text for line in sch.describe_steps().splitlines())
    assert text.index("sch.split") < text.index("-     for i in range(8)") < text.index("sch.vect")
