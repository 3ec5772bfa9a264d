"""A report as a picture."""

import io

from tapelaws.bench.report import Report

FORMATS = ("png", "svg", "pdf")


def as_plot(report: Report, image_format: str) -> bytes:
    """Each ratio with its quartiles or, where there is no peer at all, each time."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter

    rows, peers = [row for row in report.rows if row.backend.timed], report.peers
    series = {peer: [row.backend.over(row.peers[peer]) for row in rows] for peer in peers}
    figure = Figure(figsize=(9, 1.8 + 0.28 * len(rows)), dpi=120, layout="constrained")
    axes = figure.subplots()
    for number, (label, spreads) in enumerate((series or {"": [row.backend.time for row in rows]}).items()):
        shift = 0.6 * ((number + 0.5) / max(len(peers), 1) - 0.5)
        if points := [(place + shift, *spread) for place, spread in enumerate(spreads) if spread]:
            places, lows, medians, highs = zip(*points, strict=True)
            axes.hlines(places, lows, highs, color=f"C{number}")
            axes.plot(
                medians, places, "osD^v"[number % 5], color=f"C{number}", markersize=4, label=_plain(label)
            )
    for place in range(0, len(rows), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    if peers:
        axes.axvline(1, color="k", linewidth=0.8)
        figure.legend(loc="outside lower center", ncols=len(peers))
    processor = report.hardware.get("gpu") or report.hardware["processor"]
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set(
        title=_plain(f"{report.backend} on {processor}, threads: {report.conditions.threads}"),
        xlabel="time ÷ the peer's (left of the line is faster)" if peers else "seconds",
        xscale="log" if rows else "linear",
        ylim=(max(len(rows), 1) - 0.5, -0.5),
    )
    if rows:
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(LogFormatter())
    axes.grid(axis="x", color="0.85")
    figure.savefig(image := io.BytesIO(), format=image_format)
    return image.getvalue()


def _plain(text: str) -> str:
    """Matplotlib would read what lies between two dollar signs of a command as mathematics."""
    return text.replace("$", r"\$")
