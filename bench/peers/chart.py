"""Draws the result of a comparison as an SVG bar chart."""

import math
import re
import statistics
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

WIDTH, HEIGHT, LEFT, TOP, BASE = 880, 336, 84, 64, 226
FASTER, SLOWER, INK, RULE = "#1a7f5a", "#c0392b", "#24292f", "#d0d7de"


def add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> None:
    plain = {key.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
             for key, value in attributes.items()}
    SubElement(parent, tag, plain).text = text


def draw(path: Path, speedups: dict[str, float], peers: list[str], threads: int) -> None:
    """A bar for each workload, from parity to its speed-up, on a logarithmic scale."""
    levels = {name: math.log2(speedup) for name, speedup in speedups.items()}
    low, high = min(*levels.values(), 0) - 0.1, max(*levels.values(), 1) + 0.1
    step = (WIDTH - LEFT - 8) / len(levels)

    def height(level: float) -> float:
        return BASE - (BASE - TOP) * (level - low) / (high - low)

    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {WIDTH} {HEIGHT}",
                          "font-family": "sans-serif", "font-size": "12", "fill": INK})
    mean = statistics.geometric_mean(speedups.values())
    title = f"tenlo's speed-up over the fastest peer: {mean:.2f}x as a geometric mean"
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    add(svg, "title", title)
    add(svg, "rect", width=WIDTH, height=HEIGHT, fill="white")
    add(svg, "text", title, x=LEFT, y=24, font_size=16, font_weight="bold")
    add(svg, "text", ". ".join(["; ".join(peers), f"f32 on {threads} threads", *cpu]), x=LEFT, y=42)
    for level in map(float, range(math.ceil(low), math.floor(high) + 1)):
        add(svg, "line", x1=LEFT, x2=WIDTH - 8, y1=height(level), y2=height(level), stroke=RULE if level else INK)
        add(svg, "text", f"{2**level:g}x", x=LEFT - 6, y=height(level) + 4, text_anchor="end")
    for place, name in enumerate(sorted(levels, key=levels.__getitem__, reverse=True)):
        x, level = LEFT + step * (place + 0.5), levels[name]
        top, bottom = sorted([height(0), height(level)])
        add(svg, "rect", x=x - 0.38 * step, y=top, width=0.76 * step, height=bottom - top,
            fill=FASTER if level >= 0 else SLOWER)
        add(svg, "text", f"{speedups[name]:.2f}", x=x, y=top - 4, text_anchor="middle", font_size=11)
        add(svg, "text", name, transform=f"translate({x + 4:.1f} {BASE + 12}) rotate(-45)", text_anchor="end")
    indent(svg)
    ElementTree(svg).write(path, encoding="utf-8")
