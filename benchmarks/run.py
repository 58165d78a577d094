"""Run the benchmarks, and print the tables of docs/performance.md."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import editing
import long_runs
import races
import scaling
from timing import OURS


def milliseconds(times):
    median = statistics.median(times)
    return f"{median * 1000:,.{1 if median < 0.1 else 0}f}"


def ratios(result):
    rivals = dict.fromkeys(target.rival for target in result.targets)
    return "; ".join(f"{result.ratio(r, min):.2f} / {result.ratio(r):.2f} of {r}" for r in rivals)


def misses(results):
    for result in results:
        for rival, most, is_required in result.targets:
            if (ratio := result.ratio(rival)) > most:
                kind = "limit" if is_required else "aim"
                yield f"Missed the {kind}: {result.work}, {ratio:.2f} of {rival} against {most}"


def tables(results):
    yield "| Work | Our time over theirs | Ours, ms | Others, ms |\n|---|---|--:|---|"
    for result in results:
        times = {who: milliseconds(seconds) for who, seconds in result.seconds.items()}
        ours, others = times.pop(OURS), "; ".join(map(" ".join, times.items()))
        yield f"| {result.work} | {ratios(result)} | {ours} | {others} |"
    yield f"\n| Work | {OURS}, MB | Others |\n|---|--:|---|"
    for result in (result for result in results if result.sizes):
        others = [f"{who} {size / 1e6:,.2f}" for who, size in result.sizes.items() if who != OURS]
        yield f"| {result.work} | {result.sizes[OURS] / 1e6:,.2f} | {'; '.join(others)} |"


def chart(results, path):
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    results = [result for result in results if len(result.seconds) > 2]
    rows = -(-len(results) // 3)
    figure, panels = pyplot.subplots(rows, 3, figsize=(12, 1.5 * rows), layout="constrained")
    for panel in panels.flat[len(results) :]:
        panel.remove()
    for panel, result in zip(panels.flat, results, strict=False):
        medians = sorted((statistics.median(s) * 1000, who) for who, s in result.seconds.items())
        times, names = zip(*medians[::-1], strict=True)
        bars = panel.barh(
            names, times, color=["#1f6fb2" if n == OURS else "#b8bec4" for n in names]
        )
        panel.bar_label(
            bars, [f"{t:,.{1 if t < 100 else 0}f}" for t in times], padding=3, fontsize=8
        )
        panel.set_title(result.work, loc="left", fontsize=10)
        panel.set(xticks=[], xlim=(0, max(times) * 1.15))
        panel.tick_params(labelsize=8, length=0)
        panel.spines[:].set_visible(False)
    figure.suptitle("Median milliseconds; shorter is better", fontsize=11)
    figure.savefig(path, dpi=110)


def in_a_folder(parent, group, *arguments):
    print(f"Running {group.__module__}.{group.__name__}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        return list(group(Path(folder), *arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    others = {"scaling": scaling.table, "editing": editing.table, "long_runs": long_runs.table}
    others["exporting"] = editing.folder_table
    groups = [*races.GROUPS, *others]
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--folder", help="where to write files; it needs 12 GB")
    parser.add_argument("--chart", help="write a PNG of the medians here")
    options = parser.parse_args()
    chosen = [group for name, group in races.GROUPS.items() if name in options.only]
    results = [r for group in chosen for r in in_a_folder(options.folder, group, options.rounds)]
    print(*tables(results), "", *misses(results), sep="\n", flush=True)
    if options.chart:
        chart(results, options.chart)
    for name in filter(options.only.__contains__, others):
        print("", *in_a_folder(options.folder, others[name]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
