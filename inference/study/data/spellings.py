"""Labels that differ only in case, width or trailing punctuation, and so may be one label or several."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from inference.formula.tree import Call, Name, Node, Text, children
from inference.tables.cells import is_missing
from inference.tables.refusals import excerpt

# Signs such as those of `A-`, `C#` and `5'` mean something.
_SENTENCE_MARKS = " .,;:!?\N{IDEOGRAPHIC FULL STOP}\N{IDEOGRAPHIC COMMA}"


def folded(label: str) -> str:
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return plain.rstrip(_SENTENCE_MARKS) or label


def similar_sets(labels: Iterable[str]) -> list[list[str]]:
    """Of distinct labels, each set of two or more that are alike."""
    sets = defaultdict(list)
    for label in labels:
        sets[folded(label)].append(label)
    return [alike for alike in sets.values() if len(alike) > 1]


def like_missing(labels: Collection[str]) -> list[str]:
    """Of distinct labels, those that are also marks of a missing value."""
    # These are words, names and sodium, which no program writes for a gap in text.
    words = {"", "none", "None", "NONE", "Na", "Nan", "Nat"}
    signs = {"-", "--", "---", "\N{MINUS SIGN}", "\N{EN DASH}"} if "+" in labels else set()
    return [label for label in labels if is_missing(label) and label not in words and label not in signs]


def difference(name: str, sets: list[list[str]]) -> str:
    """The cause of a refusal."""
    listed = "; ".join(", ".join(f"`{excerpt(label)}`" for label in alike[:8]) for alike in sets[:5])
    more = f"; and {len(sets) - 5:,} more" if len(sets) > 5 else ""
    return f"Labels of `{excerpt(name)}` differ only in case, width or punctuation: {listed}{more}."


def merged(labels: NDArray[np.str_], sets: list[list[str]], preferred: Collection[str]) -> NDArray[np.str_]:
    """Each set spelt one way: as preferred, or else as most rows have it."""
    counts = Counter(labels.tolist())
    chosen: dict[str, str] = {}
    for alike in sets:
        chosen |= dict.fromkeys(alike, max(alike, key=lambda label: (label in preferred, counts[label])))
    return np.array([chosen.get(label, label) for label in labels.tolist()], np.str_)


@dataclass
class LabelUse:
    """Which of a column's labels matter."""

    every: bool = False
    # Those that it is compared with, by `==` and by `!=`.
    sought: set[str] = field(default_factory=set)
    excluded: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, names: Collection[str], formulas: Iterable[Node]) -> "LabelUse":
        """For a column with these names. One that no formula reads is in use in some other way."""
        use, is_read, pending = cls(), False, list(formulas)
        while pending:
            match node := pending.pop():
                case Call("==" | "!=" as sign, (Name(name), Text(label)) | (Text(label), Name(name))):
                    if name in names:
                        (use.sought if sign == "==" else use.excluded).add(label)
                        is_read = True
                case Call("len", (Name(name),)):
                    is_read |= name in names
                case Name(name):
                    use.every |= name in names
                case _:
                    pending += children(node)
        use.every |= not is_read
        return use

    def ambiguous(self, sets: list[list[str]], labels: NDArray[np.str_]) -> Iterator[list[str]]:
        """The sets that matter, as far as they occur among some rows' labels."""
        counts, named = Counter(labels.tolist()), self.sought | self.excluded
        for alike in sets:
            present = [label for label in alike if counts[label]]
            commonest = max(alike, key=counts.__getitem__)
            # To name every spelling is to tell them apart, and so is to leave out a rare one.
            matters = (self.sought.intersection(alike) or commonest in self.excluded) and set(present) - named
            if matters or (self.every and len(present) > 1):
                yield [label for label in alike if counts[label] or label in named]
