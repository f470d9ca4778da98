"""Print the catalogue of features as Markdown: `python -m smearflow.features.manual > docs/feature-catalogue.md`."""

from inspect import cleandoc

from smearflow.features.catalogue import Column
from smearflow.features.cell import CHANNELS
from smearflow.features.sets import FAMILIES, feature_set

_HEAD = """# Feature catalogue

Made by `python -m smearflow.features.manual`. [Features](features.md) explains the sets, regions and nulls;
[Methods](methods.md) has the papers' titles. A ● marks what `standard` has, for some channels at least.
"""


def _pattern(column: Column) -> str:
    if not column.region:
        return column.name
    name = column.name.replace(column.region, "REGION", 1).removesuffix("_deg2")
    return (
        name.replace(column.channel, "CHANNEL_SUBIMAGE" if column.family == "wavelet" else "CHANNEL", 1)
        if column.channel
        else name
    )


def markdown() -> str:
    """The text of the catalogue."""
    standard = {_pattern(column) for column in feature_set("standard").columns}
    lines = [_HEAD, "## Channels", "", "| CHANNEL | definition |", "|---|---|"]
    lines += [f"| `{name}` | {channel.title} |" for name, channel in CHANNELS.items()]
    lines += ["", "Intensities have their channel's unit, and those of hue end in `_deg` or `_deg2`."]
    for name, family in FAMILIES.items():
        columns = feature_set(name).columns
        channels = dict.fromkeys(column.channel.partition("_haar")[0] for column in columns if column.channel)
        summary = f"{len(columns):,} columns"
        if channels:
            summary += " on every channel" if len(channels) == len(CHANNELS) else f" on {', '.join(channels)}"
        if name == "wavelet":
            summary += ". SUBIMAGE is `haar1h`, `haar1v`, `haar1d`, `haar2h`, `haar2v` or `haar2d`"
        lines += [
            "",
            f"## `{name}`",
            "",
            cleandoc(family.__doc__ or ""),
            "",
            f"{summary}.",
            "",
        ]
        lines += ["| column | | unit | definition | source |", "|---|---|---|---|---|"]
        for column in columns:
            if column.channel == columns[0].channel and column.region in ("", "cell"):
                _, unit, definition, source = column.statistic
                lines.append(
                    f"| `{_pattern(column)}` | {'●' if _pattern(column) in standard else ''} | {unit} | "
                    f"{definition} | {source} |"
                )
    return "\n".join(lines)


if __name__ == "__main__":
    print(markdown())
