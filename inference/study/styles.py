"""The text of the matplotlib style that `plot.style` names. Finding it loads no matplotlib."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from inference.errors import nearest
from inference.study.data.files import full_path
from inference.study.fields import Slip
from inference.study.plot import STYLE_FILE
from inference.study.study import Study

LONGEST = 100_000


def style_of(study: Study) -> dict[str, Any] | None:
    """The top-level `plot`, with the `text` of its style, which must have been checked."""
    if study.plot is None:
        return None
    text = ""
    with suppress(Slip):
        text = style_text(study)
    return {"width": study.plot.width, "formats": study.plot.formats, "text": text}


def style_text(study: Study) -> str:
    if not (name := study.plot and study.plot.style) or name == "default":
        return ""
    if "://" in name:
        raise Slip(
            "A style is not fetched from an address.", "Save its file beside the study, and name that."
        )
    if not name.endswith(STYLE_FILE):
        spec = find_spec("matplotlib")
        assert spec and spec.origin
        shipped = {p.stem: p for p in Path(spec.origin).parent.glob(f"mpl-data/stylelib/[!_]*{STYLE_FILE}")}
        if name not in shipped:
            remedy = f"{nearest(name, sorted(shipped))} A file's name must end in `{STYLE_FILE}`."
            raise Slip(f"Matplotlib has no style `{name}`.", remedy)
        return shipped[name].read_text(encoding="utf-8")
    path = full_path(study.source, name)
    if not path.is_file() or path.stat().st_size > LONGEST:
        raise Slip(f"There is no file `{name}` of up to {LONGEST:,} bytes.", "Put it beside the study.")
    return path.read_text(encoding="utf-8-sig", errors="replace")
