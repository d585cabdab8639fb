"""Races image pipelines against Halide, a resize against OpenCV and an N-body step against C, in turn.

    python stencils.py [NAME...] [--size 1536 2560] [--bodies 4096]

Every side has two threads, and takes its sizes at run time. tenlo gets no schedule. Halide's time is that of the
faster of two autoschedulers, which are told the size. Outputs are passed in. Exits with 1 if a result is wrong.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import halide as hl
import numpy as np
from case import THREADS
from timing import positive, ratio, take_turns

import tenlo

Call = Callable[[], object]
Pixel = Callable[[Any, Any], Any]
"""An image, as its value at a row and a column."""
Border = Literal["clamp", "mirror"]
SCHEDULERS = ["Mullapudi2016", "Adams2019"]
SQUARE = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
BINOMIAL = [1, 4, 6, 4, 1]
GAUSSIAN = [0.0366, 0.1113, 0.2167, 0.2708, 0.2167, 0.1113, 0.0366]


# ---- Two languages with the same words, so that each pipeline is written once


class Tenlo:
    minimum, maximum, sqrt = staticmethod(tenlo.minimum), staticmethod(tenlo.maximum), staticmethod(tenlo.sqrt)
    real = staticmethod(float)

    def __init__(self, dtype: str, colours: Sequence[int] = (), border: Border = "clamp"):
        self.graph, self.border = tenlo.Graph(), border
        self.source = self.graph.input("image", dtype, ["h", "w", *colours])
        self.colour = [self.graph.index("c", count) for count in colours]
        self.image = self.bordered(self.source)

    def bordered(self, tensor: tenlo.Tensor) -> Pixel:
        return lambda y, x: tensor.at([y, x, *self.colour], self.border)

    def define(self, pixel: Pixel, shrink: int = 1) -> tenlo.Tensor:
        y, x = (self.graph.index(name, (self.source.shape[k] + shrink - 1) // shrink) for k, name in enumerate("yx"))
        return tenlo.compute([y, x, *self.colour], pixel(y, x))

    def stage(self, pixel: Pixel, shrink: int = 1) -> Pixel:
        return self.bordered(self.define(pixel, shrink))

    def cast(self, dtype: str, value: Any) -> Any:
        return value.astype(dtype)


class Halide:
    minimum, maximum, sqrt, real = map(staticmethod, (hl.min, hl.max, hl.sqrt, hl.f32))
    TYPES = {"uint8": hl.UInt(8), "uint16": hl.UInt(16), "float32": hl.Float(32)}

    def __init__(self, dtype: str, colours: Sequence[int], border: Border, clamp_stages: bool):
        self.source, self.colours = hl.ImageParam(self.TYPES[dtype], 2 + len(colours)), colours
        self.x, self.y, self.colour = hl.Var("x"), hl.Var("y"), [hl.Var("c") for _ in colours]
        self.clamp_stages = clamp_stages
        extend = hl.BoundaryConditions.repeat_edge if border == "clamp" else hl.BoundaryConditions.mirror_interior
        self.image = self.reader(self.source if clamp_stages else extend(self.source))

    def reader(self, func: Any) -> Pixel:
        def inside(index: Any, axis: int) -> Any:
            last = self.source.dim(len(self.colour) + axis).extent() - 1
            return hl.clamp(hl.likely(index), 0, last) if self.clamp_stages else index
        return lambda y, x: func[[*self.colour, inside(x, 0), inside(y, 1)]]

    def define(self, pixel: Pixel) -> Any:
        func = hl.Func()
        func[[*self.colour, self.x, self.y]] = pixel(self.y, self.x)
        return func

    def stage(self, pixel: Pixel, shrink: int = 1) -> Pixel:
        return self.reader(self.define(pixel))

    def cast(self, dtype: str, value: Any) -> Any:
        return hl.cast(self.TYPES[dtype], value)

    def compile(self, pixel: Pixel, scheduler: str, image: np.ndarray, out: np.ndarray) -> Call:
        result, target = self.define(pixel), hl.get_jit_target_from_environment()
        for port in self.source, result:
            port.set_estimates([(0, extent) for extent in image.shape[::-1]])
        for count in self.colours:  # tenlo knows this too
            for buffer in self.source, result.output_buffer():
                buffer.dim(0).set_bounds(0, count)
                buffer.dim(1).set_stride(count)
        pipeline = hl.Pipeline(result)
        pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(scheduler, {"parallelism": str(THREADS)}))
        return partial(pipeline.compile_to_callable([self.source], target), hl.Buffer(image), hl.Buffer(out))


Language = Tenlo | Halide


# ---- The pipelines


def add_up(terms: Iterable[Any]) -> Any:
    return reduce(lambda a, b: a + b, terms)


def down(f: Pixel, weights: Sequence[Any]) -> Pixel:
    return lambda y, x: add_up(f(y + k, x) * w for k, w in enumerate(weights, -(len(weights) // 2)))


def across(f: Pixel, weights: Sequence[Any]) -> Pixel:
    return lambda y, x: add_up(f(y, x + k) * w for k, w in enumerate(weights, -(len(weights) // 2)))


def over_square(combine: Callable[[Any, Any], Any], f: Pixel) -> Pixel:
    return lambda y, x: reduce(combine, (f(y + a, x + b) for a, b in SQUARE))


def gradients(f: Pixel, weights: Sequence[Any]) -> tuple[Pixel, Pixel]:
    return (down(lambda y, x: f(y, x + 1) - f(y, x - 1), weights),
            across(lambda y, x: f(y + 1, x) - f(y - 1, x), weights))


def box(s: Language) -> Pixel:
    total = over_square(lambda a, b: a + b, lambda y, x: s.cast("uint16", s.image(y, x)))
    return lambda y, x: s.cast("uint8", (total(y, x) + 4) // 9)


def blur_bytes(s: Language) -> Pixel:
    total = across(s.stage(down(lambda y, x: s.cast("uint16", s.image(y, x)), BINOMIAL)), BINOMIAL)
    return lambda y, x: s.cast("uint8", (total(y, x) + 128) >> 8)


def blur(s: Language) -> Pixel:
    weights = [s.real(w) for w in GAUSSIAN]
    return across(s.stage(down(s.image, weights)), weights)


def unsharp(s: Language) -> Pixel:
    blurred = blur(s)
    return lambda y, x: s.image(y, x) * s.real(2.5) - blurred(y, x) * s.real(1.5)


def harris(s: Language) -> Pixel:
    gx, gy = map(s.stage, gradients(s.image, [s.real(w / 12) for w in (1, 2, 1)]))

    def response(y: Any, x: Any) -> Any:
        xx, yy, xy = (add_up(f(y + a, x + b) * g(y + a, x + b) for a, b in SQUARE)
                      for f, g in ((gx, gx), (gy, gy), (gx, gy)))
        return xx * yy - xy * xy - s.real(0.04) * (xx + yy) * (xx + yy)
    return response


def jacobi(s: Language, stages: int = 8) -> Pixel:
    def relax(f: Pixel) -> Pixel:
        return lambda y, x: (f(y - 1, x) + f(y + 1, x) + f(y, x - 1) + f(y, x + 1)) * s.real(0.25)
    return relax(reduce(lambda f, _: s.stage(relax(f)), range(stages - 1), s.image))


def sobel(s: Language) -> Pixel:
    gx, gy = gradients(s.image, [1, 2, 1])
    return lambda y, x: s.sqrt(gx(y, x) * gx(y, x) + gy(y, x) * gy(y, x))


def median(s: Language) -> Pixel:
    """Sorts each column of three. The median of nine is then that of the highest low, the middle and the lowest high."""
    def lowest(a: Any, b: Any, c: Any) -> Any:
        return s.minimum(s.minimum(a, b), c)

    def highest(a: Any, b: Any, c: Any) -> Any:
        return s.maximum(s.maximum(a, b), c)

    def middle(a: Any, b: Any, c: Any) -> Any:
        return s.maximum(s.minimum(a, b), s.minimum(s.maximum(a, b), c))

    def of_columns(pick: Callable[..., Any], rank: Callable[..., Any]) -> Pixel:
        f = s.stage(lambda y, x: rank(s.image(y - 1, x), s.image(y, x), s.image(y + 1, x)))
        return lambda y, x: pick(f(y, x - 1), f(y, x), f(y, x + 1))

    parts = of_columns(highest, lowest), of_columns(middle, middle), of_columns(lowest, highest)
    return lambda y, x: middle(*(part(y, x) for part in parts))


def opening(s: Language) -> Pixel:
    return over_square(s.maximum, s.stage(over_square(s.minimum, s.image)))


def pyramid(s: Language) -> Pixel:
    """One level of a Laplacian pyramid: the image, less its half-size copy enlarged again."""
    weights = [s.real(w / 4) for w in (1, 2, 1)]
    smooth = across(down(s.image, weights), weights)
    half = s.stage(lambda y, x: smooth(2 * y, 2 * x), shrink=2)
    return lambda y, x: s.image(y, x) - s.real(0.25) * add_up(
        half((y + a) // 2, (x + b) // 2) for a in (0, 1) for b in (0, 1))


class Pipeline(NamedTuple):
    define: Callable[[Language], Pixel]
    dtype: str
    colours: Sequence[int] = ()
    border: Border = "clamp"
    clamp_stages: bool = False
    """Whether Halide gives each stage a border, as tenlo does. Its autoschedulers prefer one on the input alone."""
    margin: int = 0
    """The pixels along each edge that then differ, and are not compared."""


PIPELINES = {
    "box3": Pipeline(box, "uint8", clamp_stages=True),
    "gauss5": Pipeline(blur_bytes, "uint8", clamp_stages=True),
    "unsharp": Pipeline(unsharp, "float32", clamp_stages=True),
    "harris": Pipeline(harris, "float32", clamp_stages=True),
    "jacobi8": Pipeline(jacobi, "float32", clamp_stages=True),
    "sobel": Pipeline(sobel, "float32"),
    "median3": Pipeline(median, "uint8"),
    "opening": Pipeline(opening, "uint8", margin=1),
    "gauss5_rgb": Pipeline(blur_bytes, "uint8", colours=[3]),
    "pyramid": Pipeline(pyramid, "float32", margin=1),
    "gauss7_mirror": Pipeline(blur, "float32", border="mirror"),
}


# ---- The races


class Race(NamedTuple):
    compile_seconds: float
    ours: Call
    rivals: dict[str, Call]
    outputs: Sequence[np.ndarray]  # tenlo's, then each rival's
    tolerance: float


def timed_compile(graph: tenlo.Graph) -> tuple[tenlo.Program, float]:
    start = time.perf_counter()
    return graph.compile(threads=THREADS), time.perf_counter() - start


def noise(shape: Sequence[int], dtype: str) -> np.ndarray:
    return (np.random.default_rng(0).random(shape) * (256 if dtype == "uint8" else 1)).astype(dtype)


def against_halide(pipeline: Pipeline, args: argparse.Namespace) -> Race:
    define, dtype, colours, border, clamp_stages, margin = pipeline
    image = noise([*args.size, *colours], dtype)
    outputs = [np.zeros_like(image) for _ in range(1 + len(SCHEDULERS))]
    ours, rivals = Tenlo(dtype, colours, border), {}
    ours.graph.output("result", ours.define(define(ours)))
    program, seconds = timed_compile(ours.graph)
    for scheduler, out in zip(SCHEDULERS, outputs[1:], strict=True):
        theirs = Halide(dtype, colours, border, clamp_stages)
        rivals[f"Halide, {scheduler}"] = theirs.compile(define(theirs), scheduler, image, out)
    compared = [out[margin:len(out) - margin, margin:out.shape[1] - margin] for out in outputs]
    return Race(seconds, partial(program, image, out=outputs[0]), rivals, compared, 0 if dtype == "uint8" else 1e-5)


def resize(scale: float, args: argparse.Namespace) -> Race:
    graph = tenlo.Graph()
    source = graph.input("image", "uint8", ["h", "w", 3])
    c = graph.index("c", 3)

    def axis(name: str) -> tuple[tenlo.Tensor, ...]:
        """An index of the result, the two places that it lies between, and the weight of the second."""
        old, new = graph.symbol(name), graph.symbol(f"new_{name}")
        index, step = graph.index(f"{name}_index", new), old.astype("float32") / new.astype("float32")
        place = tenlo.maximum((index.astype("float32") + 0.5) * step - 0.5, 0)
        first = tenlo.floor(place).astype("int32")
        return index, first, tenlo.minimum(first + 1, old.astype("int32") - 1), place - tenlo.floor(place)

    def between(a: tenlo.Tensor, b: tenlo.Tensor, weight: tenlo.Tensor) -> tenlo.Tensor:
        return a + (b - a) * weight

    (y, top, bottom, dy), (x, left, right, dx) = axis("h"), axis("w")
    upper, lower = (between(source[row, left, c].astype("float32"), source[row, right, c].astype("float32"), dx)
                    for row in (top, bottom))
    graph.output("result", tenlo.compute([y, x, c], (between(upper, lower, dy) + 0.5).astype("uint8")))
    program, seconds = timed_compile(graph)

    image, (height, width) = noise([*args.size, 3], "uint8"), (round(scale * side) for side in args.size)
    ours, theirs = outputs = [np.zeros((height, width, 3), np.uint8) for _ in range(2)]
    rival = partial(cv2.resize, image, (width, height), theirs, interpolation=cv2.INTER_LINEAR)
    return Race(seconds, partial(program, image, out=ours), {"OpenCV": rival}, outputs, 1)  # it rounds its weights


NBODY = """
#include <math.h>
void step(long n, const float *restrict bodies, const float *restrict velocity, float *restrict out)
{
    const float *x = bodies, *y = x + n, *z = y + n, *mass = z + n;
#pragma omp parallel for num_threads(THREADS)
    for (long i = 0; i < n; i++) {
        float ax = 0, ay = 0, az = 0;
        for (long j = 0; j < n; j++) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.001f);
            float pull = mass[j] * inverse * inverse * inverse;
            ax += dx * pull, ay += dy * pull, az += dz * pull;
        }
        out[i] = velocity[i] + 0.01f * ax;
        out[n + i] = velocity[n + i] + 0.01f * ay;
        out[2 * n + i] = velocity[2 * n + i] + 0.01f * az;
    }
}
"""


def nbody(args: argparse.Namespace) -> Race:
    graph = tenlo.Graph()
    *places, mass = (graph.input(name, "float32", ["n"]) for name in ("x", "y", "z", "mass"))
    i, j = graph.index("i", mass.shape[0]), graph.index("j", mass.shape[0])
    apart = [place[j] - place[i] for place in places]
    inverse = tenlo.rsqrt(add_up(d * d for d in apart) + 0.001)
    pull = mass[j] * inverse * inverse * inverse
    for name, d in zip("xyz", apart, strict=True):
        speed = graph.input(f"v{name}", "float32", ["n"])
        graph.output(f"new_v{name}", tenlo.compute([i], speed[i] + 0.01 * tenlo.fold("sum", [j], d * pull)))
    program, seconds = timed_compile(graph)

    with tempfile.TemporaryDirectory() as folder:
        # Linking apart keeps -ffast-math from making the whole process flush subnormals to zero.
        flags = ["-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC", f"-DTHREADS={THREADS}"]
        subprocess.run(["cc", *flags, "-xc", "-c", "-", "-o", "nbody.o"], input=NBODY, text=True, cwd=folder, check=True)
        subprocess.run(["cc", "-shared", "-fopenmp", "nbody.o", "-lm", "-o", "nbody.so"], cwd=folder, check=True)
        step = ctypes.CDLL(f"{folder}/nbody.so").step
    state = noise([7, args.bodies], "float32")
    state[3] /= args.bodies
    ours, theirs = outputs = [np.zeros_like(state[4:]) for _ in range(2)]
    rival = partial(step, ctypes.c_long(args.bodies), state.ctypes, state[4:].ctypes, theirs.ctypes)
    return Race(seconds, partial(program, *state, out=list(ours)), {"C": rival}, outputs, 1e-5)


RACES: dict[str, Callable[[argparse.Namespace], Race]] = {
    **{name: partial(against_halide, pipeline) for name, pipeline in PIPELINES.items()},
    "resize_down": partial(resize, 2 / 3),
    "resize_up": partial(resize, 3 / 2),
    "nbody": nbody,
}


def run_race(name: str, args: argparse.Namespace) -> float | None:
    """Prints a row. Returns the speed-up over the fastest rival, unless a result differs."""
    race = RACES[name](args)
    times = take_turns({"tenlo": race.ours, **race.rivals}, args.rounds, args.seconds)
    speedup, rival = min((ratio(times[rival], times["tenlo"]), rival) for rival in race.rivals)
    ours, *others = (out.astype(np.float32) for out in race.outputs)
    right = all(np.allclose(ours, theirs, rtol=0, atol=race.tolerance) for theirs in others)
    print(f"{name:16}{'ok' if right else 'wrong':6}{race.compile_seconds:9.2f} s"
          f"{1e3 * statistics.median(times['tenlo']):9.2f} ms{speedup:9.2f}x  {rival}", flush=True)
    return speedup if right else None


def run_chain(stages: int, height: int, width: int) -> bool:
    """Prints a row, and returns whether the result is NumPy's."""
    s = Tenlo("float32")
    s.graph.output("result", s.define(jacobi(s, stages)))
    program, seconds = timed_compile(s.graph)
    want = image = noise([height, width], "float32")
    for _ in range(stages):
        f = np.pad(want, 1, "edge")
        want = (f[:-2, 1:-1] + f[2:, 1:-1] + f[1:-1, :-2] + f[1:-1, 2:]) / 4
    right = np.allclose(program(image), want, rtol=0, atol=1e-5)
    print(f"{f'jacobi{stages}':16}{'ok' if right else 'wrong':6}{seconds:9.2f} s"
          + "".join(f"{program.workspace_bytes({'h': h, 'w': width}):16,}" for h in (height, 8 * height)), flush=True)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    known = [*RACES, "chains"]
    parser.add_argument("names", nargs="*", default=known, metavar="NAME", help=", ".join(known))
    parser.add_argument("--size", type=positive, nargs=2, default=[1536, 2560], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--bodies", type=positive, default=4096)
    parser.add_argument("--rounds", type=positive, default=7)
    parser.add_argument("--seconds", type=float, default=0.05, help="how long a side is timed in a round")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"there is no {unknown[0]}; choose from {', '.join(known)}")
    os.environ["HL_NUM_THREADS"] = str(THREADS)
    cv2.setNumThreads(THREADS)
    for scheduler in SCHEDULERS:
        hl.load_plugin(str(next(Path(hl.__path__[0]).rglob(f"libautoschedule_{scheduler.lower()}.so"))))

    if races := [name for name in args.names if name in RACES]:
        print(f"{'':22}{'compile':>11}{'tenlo':>12}{'speed-up':>10}  over")
    speedups = {name: run_race(name, args) for name in races}
    if halide := {name: speedup for name, speedup in speedups.items() if speedup and name in PIPELINES}:
        worst = min(halide, key=halide.__getitem__)
        print(f"Over Halide, the geometric mean is {statistics.geometric_mean(halide.values()):.2f}x, "
              f"and the worst is {worst} at {halide[worst]:.2f}x.")
    right = all(speedups.values())
    if "chains" in args.names:
        height = args.size[0]
        print(f"\n{'workspace in bytes':22}{'compile':>11}{height:11} rows{8 * height:11} rows")
        right &= all([run_chain(stages, *args.size) for stages in (10, 20, 40)])
    sys.exit(0 if right else 1)


if __name__ == "__main__":
    main()
