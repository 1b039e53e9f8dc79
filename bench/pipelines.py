"""Times `auto` on image pipelines, beside Halide with schedules that were written for each.

usage: pipelines.py COMMAND [WORD...]   runs the rows whose labels hold all the words, as "blur 1t"
"""

import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import halide as hl
import numpy as np
from stages import Peer, Program, compare, summarize

H, W = 1536, 2560
RANDOM = np.random.default_rng(0)
x, y, yo, xi = (hl.Var(name) for name in ("x", "y", "yo", "xi"))
# A program, and the same in Halide: from its input and the lanes of a vector to its output.
Pipeline = tuple[Program, Callable[[Any, int, bool], Any]]


def program_of(image: Any, stages: list[str]) -> Program:
    return Program({"I": (image.shape, str(image.dtype))}, stages, data={"I": image})


def define(value: Any) -> Any:
    func = hl.Func()
    func[x, y] = value
    return func


def in_strips(out: Any, stages: list[Any], lanes: int, slides: bool) -> Any:
    """The stages slide down each strip of rows, or else are computed for the whole of it."""
    out.split(y, yo, y, 32 if slides else 8).parallel(yo).vectorize(x, lanes)
    for stage in stages:
        stage.store_at(out, yo).compute_at(out, y if slides else yo).vectorize(x, lanes)
    return out


def clamp(index: str, size: int) -> str:
    return f"T.min(T.max({index}, 0), {size - 1})"


def blur() -> Pipeline:
    stages = [
        f"B[y:{H + 2}, x:{W}]:uint16 = (I[y, x] + I[y, x + 1] + I[y, x + 2]) // T.uint16(3)",
        f"O[y:{H}, x:{W}]:uint16 = (B[y, x] + B[y + 1, x] + B[y + 2, x]) // T.uint16(3)",
    ]

    def in_halide(image: Any, lanes: int, slides: bool) -> Any:
        wide = define((image[x, y] + image[x + 1, y] + image[x + 2, y]) / 3)
        out = define((wide[x, y] + wide[x, y + 1] + wide[x, y + 2]) / 3)
        return in_strips(out, [wide], 2 * lanes, slides)

    return program_of(RANDOM.integers(0, 4096, (H + 2, W + 2), np.uint16), stages), in_halide


def clamped_blur() -> Pipeline:
    row = " + ".join(f'T.Cast("uint16", I[y, {clamp(f"x + {d}", W)}])' for d in (-1, 0, 1))
    column = " + ".join(f"B[{clamp(f'y + {d}', H)}, x]" for d in (-1, 0, 1))
    stages = [
        f"B[y:{H}, x:{W}]:uint16 = {row}",
        f'O[y:{H}, x:{W}]:uint8 = T.Cast("uint8", ({column}) // T.uint16(9))',
    ]

    def in_halide(image: Any, lanes: int, slides: bool) -> Any:
        edged = define(hl.u16(hl.BoundaryConditions.repeat_edge(image)[x, y]))
        wide = define(edged[x - 1, y] + edged[x, y] + edged[x + 1, y])
        out = define(hl.u8((wide[x, y - 1] + wide[x, y] + wide[x, y + 1]) / 9))
        return in_strips(out, [wide], 4 * lanes, slides)

    return program_of(RANDOM.integers(0, 256, (H, W), np.uint8), stages), in_halide


def harris() -> Pipeline:
    def gradient(at: Callable[[int, int], Any]) -> list[Any]:
        return [at(2, 0), at(0, 0), at(2, 1), at(0, 1), at(2, 2), at(0, 2)]

    formula = "({} - {} + 2.0 * ({} - {}) + {} - {}) * 0.083"
    wider, whole = f"[y:{H + 2}, x:{W + 2}]", f"[y:{H}, x:{W}]"
    taps = [(u, v) for u in range(3) for v in range(3)]
    stages = [
        f"X{wider} = " + formula.format(*gradient(lambda a, b: f"I[y + {b}, x + {a}]")),
        f"Y{wider} = " + formula.format(*gradient(lambda a, b: f"I[y + {a}, x + {b}]")),
    ]
    for name in "XX", "YY", "XY":
        stages.append(f"{name}{wider} = {name[0]}[y, x] * {name[1]}[y, x]")
        window = " + ".join(f"{name}[y + {u}, x + {v}]" for u, v in taps)
        stages.append(f"S{name}{whole} = {window}")
    trace = "(SXX[y, x] + SYY[y, x])"
    stages.append(
        f"O{whole} = SXX[y, x] * SYY[y, x] - SXY[y, x] * SXY[y, x] - 0.04 * {trace} * {trace}"
    )

    def in_halide(image: Any, lanes: int, slides: bool) -> Any:
        def smooth(t: list[Any]) -> Any:
            return define((t[0] - t[1] + 2 * (t[2] - t[3]) + t[4] - t[5]) * hl.f32(0.083))

        gx = smooth(gradient(lambda a, b: image[x + a, y + b]))
        gy = smooth(gradient(lambda a, b: image[x + b, y + a]))
        xx, yy, xy = (
            sum(p[x + v, y + u] * q[x + v, y + u] for u, v in taps)
            for p, q in ((gx, gx), (gy, gy), (gx, gy))
        )
        out = define(xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy))
        in_strips(out, [gx, gy], lanes, slides)
        gx.compute_with(gy, x)
        return out

    return program_of(RANDOM.random((H + 4, W + 4), np.float32), stages), in_halide


def pyramid() -> Pipeline:
    levels, weights = 3, (0.125, 0.375, 0.375, 0.125)
    stages = []
    for n in range(levels):
        h, w, source = H >> n, W >> n, f"G{n}" if n else "I"
        down = (f"{k} * {source}[{clamp(f'2 * y + {d - 1}', h)}, x]" for d, k in enumerate(weights))
        over = (f"{k} * D{n}[y, {clamp(f'2 * x + {d - 1}', w)}]" for d, k in enumerate(weights))
        stages.append(f"D{n}[y:{h // 2}, x:{w}] = " + " + ".join(down))
        stages.append(f"G{n + 1}[y:{h // 2}, x:{w // 2}] = " + " + ".join(over))
    for n in reversed(range(levels)):
        h, w, source = H >> n, W >> n, f"G{levels}" if n == levels - 1 else f"U{n + 1}"
        left, up = (clamp(f"{v} // 2 - 1 + 2 * ({v} % 2)", s // 2) for v, s in (("x", w), ("y", h)))
        stages.append(
            f"X{n}[y:{h // 2}, x:{w}] = 0.25 * {source}[y, {left}] + 0.75 * {source}[y, x // 2]"
        )
        stages.append(
            f"U{n}[y:{h}, x:{w}] = {f'G{n}' if n else 'I'}[y, x]"
            f" - (0.25 * X{n}[{up}, x] + 0.75 * X{n}[y // 2, x])"
        )

    def in_halide(image: Any, lanes: int, slides: bool) -> Any:
        def edged(func: Any, w: int, h: int) -> Any:
            return hl.BoundaryConditions.repeat_edge(func, [hl.Range(0, w), hl.Range(0, h)])

        def mix(a: Any, b: Any) -> Any:
            return hl.f32(0.25) * a + hl.f32(0.75) * b

        small = [define(image[x, y])]
        for n in range(levels):
            h, w = H >> n, W >> n
            rows = edged(small[n], w, h)
            down = define(sum(hl.f32(k) * rows[x, 2 * y + d - 1] for d, k in enumerate(weights)))
            over = define(sum(hl.f32(k) * down[2 * x + d - 1, y] for d, k in enumerate(weights)))
            small.append(in_strips(over, [down], lanes, slides).compute_root())
        out = small[levels]
        for n in reversed(range(levels)):
            below = edged(out, W >> (n + 1), H >> (n + 1))
            wide = define(mix(below[x / 2 - 1 + 2 * (x % 2), y], below[x / 2, y]))
            out = define(small[n][x, y] - mix(wide[x, y / 2 - 1 + 2 * (y % 2)], wide[x, y / 2]))
            in_strips(out, [], lanes, slides).compute_root()
            wide.store_at(out, yo).compute_at(out, y if slides else yo).align_bounds(x, 2)
            wide.split(x, x, xi, 2).unroll(xi).vectorize(x, lanes)
        return out

    return program_of(RANDOM.random((H, W), np.float32), stages), in_halide


def unsharp() -> Pipeline:
    weights = (0.03, 0.1, 0.22, 0.3, 0.22, 0.1, 0.03)
    down = " + ".join(f"{k} * I[{clamp(f'y + {d - 3}', H)}, x]" for d, k in enumerate(weights))
    over = " + ".join(f"{k} * D[y, {clamp(f'x + {d - 3}', W)}]" for d, k in enumerate(weights))
    whole = f"[y:{H}, x:{W}]"
    stages = [f"D{whole} = {down}", f"B{whole} = {over}", f"O{whole} = 2.0 * I[y, x] - B[y, x]"]

    def in_halide(image: Any, lanes: int, slides: bool) -> Any:
        edged = hl.BoundaryConditions.repeat_edge(image)
        tall = define(sum(hl.f32(k) * edged[x, y + d - 3] for d, k in enumerate(weights)))
        soft = sum(hl.f32(k) * tall[x + d - 3, y] for d, k in enumerate(weights))
        return in_strips(define(2 * image[x, y] - soft), [tall], lanes, slides)

    return program_of(RANDOM.random((H, W), np.float32), stages), in_halide


def run_halide(compiled: Any, output: Any) -> Any:
    compiled(hl.Buffer(output))
    return output


def compare_all(threads: int) -> None:
    command, *words = sys.argv[1:]
    os.environ["HL_NUM_THREADS"] = str(threads)
    target = hl.get_host_target().with_feature(hl.TargetFeature.NoAsserts)
    ratios = []
    for make in blur, clamped_blur, harris, pyramid, unsharp:
        label = f"{make.__name__} {threads}t"
        if not all(word in label for word in words):
            continue
        program, in_halide = make()
        image = program.data["I"]
        peers: dict[str, Peer] = {}
        for name, slides in ("sliding", True), ("in strips", False):
            out = in_halide(hl.Buffer(image), target.natural_vector_size(hl.Float(32)), slides)
            out.bound(x, 0, W).bound(y, 0, H)
            output = np.zeros((H, W), image.dtype)
            peers[name] = partial(run_halide, out.compile_to_callable([], target), output)
        ratios.append(compare(command, label, program, peers, threads, 1e-4))
    summarize(ratios)


def main() -> None:
    # Halide reads the number of threads once in a process.
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        with multiprocessing.Pool(1) as pool:
            pool.apply(compare_all, [threads])


if __name__ == "__main__":
    main()
