"""The shipped examples, and copies of them to start from."""

import json
import re
from pathlib import Path

import yaml

from inference.errors import InvalidStudy, Problem, nearest
from inference.pipeline.software import shipped

SCHEMA_FILE = "study.schema.json"


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("config").glob("*.yaml"))}


def title(example: Path) -> str:
    return str(yaml.safe_load(example.read_bytes()).get("title", ""))


def copy_example(name: str, folder: Path) -> list[Path]:
    """Copies the study, the files that it names, and the schema for editors. It overwrites no work."""
    from inference.outputs.registry import specs
    from inference.study.schema import json_schema

    if (study := examples().get(name.removesuffix(".yaml"))) is None:
        raise InvalidStudy(Problem(f"There is no example `{name}`.", nearest(name, examples())))
    files = {folder / path.relative_to(study.parent): path.read_bytes() for path in _with_its_files(study)}
    try:
        if taken := [
            path for path, content in files.items() if path.exists() and path.read_bytes() != content
        ]:
            remedy = f"Name another folder: `inference new {name} DIR`."
            raise InvalidStudy(
                *(Problem("This file exists, and differs.", remedy, str(path)) for path in taken)
            )
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if not (folder / SCHEMA_FILE).exists():
            (folder / SCHEMA_FILE).write_text(json.dumps(json_schema(specs()), indent=2) + "\n")
    except OSError as error:
        raise InvalidStudy(
            Problem(f"{error.strerror}.", "Name another folder.", str(error.filename))
        ) from None
    return list(files)


def _with_its_files(study: Path) -> list[Path]:
    text = re.sub(r"#.*", "", study.read_text(encoding="utf-8"))
    named = [study.parent / word for word in dict.fromkeys(re.findall(r"\w[\w/.-]*\.\w+", text))]
    nested = [_with_its_files(path) if path.suffix == ".yaml" else [path] for path in named if path.is_file()]
    return [study, *(path for paths in nested for path in paths)]
