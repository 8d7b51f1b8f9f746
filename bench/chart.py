#!/usr/bin/env python3
"""Draw the results of `race.py --save` as an SVG chart of time and memory.

chart.py results.json parquet csv wide > docs/race.svg
"""

import argparse
import json
from html import escape
from pathlib import Path

from race import Medians

WIDTH, ROW, GAP, TOP, LONGEST = 820, 20, 16, 44, 220
# Each panel's figure, title, left edge and label.
PANELS = [("seconds", "Time", 210, "{:.1f} s"), ("mib", "Peak memory", 510, "{:,.0f} MiB")]
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1b2330 } .strong, .ours text { font-weight: 600 }
rect { fill: #a7b0bd } .ours rect { fill: #2b6cd0 } rect.page { fill: #fff }
@media (prefers-color-scheme: dark) {
  text { fill: #e5e9ef } rect { fill: #596475 } .ours rect { fill: #5b9bf5 } rect.page { fill: #10141a }
}
"""


def chart(results: dict[str, Medians]) -> str:
    """Bars start at zero, and each workload has its own scale. `read-only` is no diff, and is left out."""
    parts = [f'<text class="strong" x="{x}" y="26">{title} (less is better)</text>' for _, title, x, _ in PANELS]
    y = TOP
    for workload, medians in results.items():
        runners = sorted((name for name in medians if name != "read-only"), key=lambda name: medians[name]["seconds"])
        parts.append(f'<text class="strong" x="14" y="{y + 12}">{escape(workload)}</text>')
        for runner in runners:
            parts.append('<g class="ours">' if runner == "shardiff" else "<g>")
            parts.append(f'<text x="200" y="{y + 12}" text-anchor="end">{escape(runner)}</text>')
            for figure, _, x, label in PANELS:
                value = medians[runner][figure]
                length = max(LONGEST * value / max(medians[name][figure] for name in runners), 1)
                parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="15" rx="2"/>')
                parts.append(f'<text x="{x + length + 6:.1f}" y="{y + 12}">{label.format(value)}</text>')
            parts.append("</g>")
            y += ROW
        y += GAP
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" role="img">',
        "<title>Time and peak memory of shardiff and its peers</title>",
        f"<style>{STYLE}</style>",
        '<rect class="page" width="100%" height="100%" rx="6"/>',
    ]
    return "\n".join([*head, *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("workloads", nargs="*", help="those to draw; all by default")
    args = parser.parse_args()
    saved = json.loads(args.results.read_text())
    if absent := set(args.workloads) - set(saved):
        parser.error(f"{args.results} has no results for {', '.join(sorted(absent))}")
    print(chart({name: saved[name] for name in args.workloads or saved}))
