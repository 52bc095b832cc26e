"""The JSON Schema of a study file as it is written, for editors."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from inference.study.data.forms import FORMS
from inference.study.fields import NUMBER, array_of, either
from inference.study.lowering.templates.forms import ChannelForm, SampleForm, WorkspaceForm
from inference.study.options import Kinds
from inference.study.sections import Hypothesis, Outline, Parameter

REMOVE = {"const": "remove"}
NOTHING = {"type": "null"}


class UntitledSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def json_schema(specs: Kinds) -> dict[str, Any]:
    """The schema. It requires keys only of a study with no `extends`, since a base may supply them."""
    definitions: dict[str, Any] = {}

    def described(model: type[BaseModel]) -> dict[str, Any]:
        schema = model.model_json_schema(schema_generator=UntitledSchema)
        definitions.update(schema.pop("$defs", {}))
        return schema

    study = described(Outline)
    kinds = {kind: described(model) for kind, model in specs.items()}
    forms = {key: described(model) for key, model in FORMS.items()}
    parameter, hypothesis = described(Parameter), described(Hypothesis)
    hypothesis["additionalProperties"] = {**NUMBER, "description": "A parameter's value: short for `fix`."}
    sample, channel, workspace = described(SampleForm), described(ChannelForm), described(WorkspaceForm)
    channel["properties"]["samples"]["additionalProperties"] = sample
    study["properties"]["channels"] |= {"type": "object", "additionalProperties": channel}
    one = either(workspace, {"type": "string"})
    study["properties"]["workspace"] |= either(one, array_of(one))
    any_form = either(*({"required": form["required"]} for form in forms.values()))
    complete = {
        "required": [key for key in study["required"] if key != "model"],
        **either(*({"required": [key]} for key in ("model", "channels", "workspace"))),
        "properties": {
            "outputs": {"additionalProperties": {"required": ["kind"], **by_kind(kinds, "required")}},
            "data": {"additionalProperties": any_form},
        },
    }
    sections = (parameter, hypothesis, sample, channel, workspace)
    for schema in (*kinds.values(), *forms.values(), *sections, *definitions.values(), study):
        loosen(schema)
    inline = {"type": ["number", "boolean", "string", "array"], "examples": ["planned"]}
    choices = [{"const": kind, "description": schema["description"]} for kind, schema in kinds.items()]
    output = {
        "type": "object",
        "properties": {"kind": {"description": "What to compute.", "anyOf": choices}},
        **by_kind(kinds, "properties", "additionalProperties"),
    }
    members = {
        "data": either(inline, *forms.values()),
        "parameters": either(parameter, NOTHING, REMOVE),
        "hypotheses": either(hypothesis, NOTHING, REMOVE),
        "outputs": either(output, REMOVE),
    }
    for section, member in members.items():
        study["properties"][section]["anyOf"][0]["additionalProperties"] = member
    for schema in study["properties"].values():
        schema["anyOf"].append(NOTHING)
    study |= {"title": "Study", "if": {"required": ["extends"]}, "else": complete, "$defs": definitions}
    return {"$schema": UntitledSchema.schema_dialect, **study}


def by_kind(kinds: dict[str, Any], *keywords: str) -> dict[str, Any]:
    return {
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
                "then": {keyword: schema[keyword] for keyword in keywords},
            }
            for kind, schema in kinds.items()
        ]
    }


def loosen(schema: dict[str, Any]) -> None:
    """Lets each key of a mapping be left out, or be `remove`."""
    schema.pop("required", None)
    for key, value in schema["properties"].items():
        notes = {name: value[name] for name in ("description", "default") if is_shown(value.get(name))}
        rest = {name: part for name, part in value.items() if name not in ("description", "default")}
        if isinstance(rest.get("additionalProperties"), dict):
            rest["additionalProperties"] = either(rest["additionalProperties"], REMOVE)
        schema["properties"][key] = {**notes, **either(rest, REMOVE)}


def is_shown(value: Any) -> bool:
    """JSON has no infinity, and an empty default says nothing."""
    return value not in (None, "", {}, float("inf"), -float("inf"))
