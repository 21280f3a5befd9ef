"""tables.py REPORT PAGE...: writes what `benchmarks/report` has measured into Markdown pages.

The text between `<!-- report: NAME -->` and `<!-- end -->` is replaced by the table of that name.
One that was not measured stays as it is.
"""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

Row = dict[str, float | None]
COLUMNS = ("ONNX Runtime", "OpenVINO", "oneDNN", "PyTorch", "nestrnn", "GFLOP/s", "speed-up")
NAME_WIDTH = 24  # as peers/compare.py prints a row

# The audio in one frame of each published model.
FRAME_MILLISECONDS = {
    "dtln-1": 8,
    "dtln-2": 8,
    "fastenhancer-t": 16,
    "fastenhancer-t-wave": 16,
    "faster-whisper-vad": 96,
    "fspen": 16,
    "gtcrn": 16,
    "guitar-amp-lstm": 4 / 3,
    "plc-nsnet2": 10,
    "silero-vad": 32,
    "silero-vad-ifless": 32,
}
HEADLINE = {
    "silero-vad": "Silero VAD (voice detection)",
    "faster-whisper-vad": "faster-whisper's VAD",
    "gtcrn": "GTCRN (denoising)",
    "fspen": "FSPEN (denoising)",
    "plc-nsnet2": "NSNet2 (packet loss concealment)",
    "guitar-amp-lstm": "a guitar amplifier's LSTM",
}


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, rule, *rows))


def read_comparison(text: str) -> dict[str, Row]:
    rows = {}
    for line in text.splitlines():
        cells = line[NAME_WIDTH:].split()
        if len(cells) == len(COLUMNS) and all(re.fullmatch(r"-|[\d.]+", cell) for cell in cells):
            values = [None if cell == "-" else float(cell) for cell in cells]
            rows[line[:NAME_WIDTH].strip()] = dict(zip(COLUMNS, values, strict=True))
    return rows


def mean_speed_up(rows: dict[str, Row]) -> str:
    return f"{geometric_mean(row['speed-up'] or 0 for row in rows.values()):.2f}"


def comparison(text: str) -> str:
    rows = read_comparison(text)
    heads = [c for c in COLUMNS if c != "GFLOP/s" and any(row[c] for row in rows.values())]
    body = [[name, *(number(row[head]) for head in heads)] for name, row in rows.items()]
    mean = ["geometric mean", *[""] * (len(heads) - 1), f"**{mean_speed_up(rows)}**"]
    return table(["", *heads], [*body, mean])


def streams_a_core(text: str) -> str:
    rows = read_comparison(text)
    heads = ["ONNX Runtime", "OpenVINO", "nestrnn"]

    def streams(name: str, head: str) -> str:
        time = rows[name][head]
        return (
            f"{float(f'{1000 * FRAME_MILLISECONDS[name] / time:.2g}'):,.0f}"
            if time
            else "can't load it"
        )

    body = [[title, *(streams(name, head) for head in heads)] for name, title in HEADLINE.items()]
    return (
        table(["real-time streams on one core", *heads], body)
        + f"\n\nOver {len(rows)} published models, nestrnn is {float(mean_speed_up(rows)):.1f} "
        "times as fast as the faster of the two (the geometric mean)."
    )


def as_printed(text: str) -> str:
    """For a program that prints columns, which tabs or runs of spaces separate."""
    heads, *rows = (
        re.split(r"\t| {2,}| (?=[\d.]+$)| (?=ratio$)", line) for line in text.splitlines()
    )
    return table(heads, rows)


# For each table, its measurement and its layout.
TABLES: dict[str, tuple[str, Callable[[str], str]]] = {
    "streams-a-core": ("live-streams", streams_a_core),
    **{name: (name, as_printed) for name in ("floors", "precision", "scaling", "own-lstm")},
}


def main() -> None:
    report, *pages = map(Path, sys.argv[1:])

    def replace(found: re.Match[str]) -> str:
        source, lay_out = TABLES.get(found[1], (found[1], comparison))
        measured = report / f"{source}.txt"
        if not measured.exists():
            return found[0]
        return f"<!-- report: {found[1]} -->\n{lay_out(measured.read_text())}\n<!-- end -->"

    for page in pages:
        pattern = r"<!-- report: ([\w-]+) -->.*?<!-- end -->"
        page.write_text(re.sub(pattern, replace, page.read_text(), flags=re.DOTALL))


if __name__ == "__main__":
    main()
