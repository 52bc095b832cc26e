"""A template model in words, from its summary."""

from collections.abc import Iterator, Mapping
from typing import Any

from inference.report.outputs import listed, shorten

Record = Mapping[str, Any]
# A sample with more modifiers of one kind has them counted, and not named.
MOST_NAMES = 3
MOST_CHANNELS = 40


def modifiers(sample: Record) -> str:
    parts = [f"times {shorten(formula, 60)}" for formula in sample["times"]]
    for kind, names in sample["modifiers"].items():
        parts.append(f"{len(names):,} {kind}" if len(names) > MOST_NAMES else f"{kind} {', '.join(names)}")
    return "; ".join(parts)


def constraints(templates: Record) -> str:
    words = {"normal": "a normal constraint", "poisson": "a Poisson constraint", "none": "no constraint"}
    counts = templates["constraints"]
    kinds = [f"{counts[kind]:,} with {text}" for kind, text in words.items() if counts.get(kind)]
    text = f"The modifiers' parameters: {listed(kinds)}." if kinds else ""
    poi = listed([f"`{name}`" for name in templates["poi"]])
    return f"{text} Of interest: {poi}." if templates["poi"] else text


def outline(templates: Record) -> Iterator[str]:
    """The lines that `inference check` prints."""
    channels = templates["channels"]
    for channel in channels[:MOST_CHANNELS]:
        yield f"channel {channel['name']}, with {channel['bins']:,} bin{'s' * (channel['bins'] > 1)}:"
        for sample in channel["samples"]:
            text = f"  {sample['name']}: nominal total {sample['nominal']:.4g}; {modifiers(sample)}"
            yield text.removesuffix("; ")
    if rest := channels[MOST_CHANNELS:]:
        yield f"and {len(rest):,} more channels"
    yield from filter(None, [constraints(templates)])
