"""A JSON Schema of job files, for editors, made from the table of fields."""

from collections.abc import Mapping
from typing import Any

from tuirunner.model.fields import Field, Kind
from tuirunner.model.spec import OF_JOB, OF_SCHEDULE
from tuirunner.model.units import PRIORITIES

Schema = dict[str, Any]

_WORD: Schema = {"$ref": "#/definitions/word"}
_WORDS: Schema = {"type": "array", "items": _WORD}
_REFERENCE: Schema = {"type": ["string", "integer"], "minimum": 1}
_REFERENCES: Schema = {"anyOf": [{"type": "array", "items": _REFERENCE}, _REFERENCE]}
_INPUT: Schema = {
    "type": "object",
    "properties": {"text": _WORD},
    "required": ["text"],
    "additionalProperties": False,
}

_BY_KIND: dict[Kind, Schema] = {
    "command": {"anyOf": [_WORD, _WORDS | {"minItems": 1}]},
    "text": _WORD,
    "integer": {"type": "integer", "minimum": 0},
    "amount": {"type": "number", "minimum": 0},
    "size": {"type": ["string", "integer"], "examples": ["500MB", "12GiB"]},
    "priority": {"anyOf": [{"enum": list(PRIORITIES)}, {"type": "integer"}]},
    "duration": {"type": ["string", "number"], "minimum": 0, "examples": ["90s", "1h30m"]},
    "time": {"type": ["string", "number"], "examples": ["18:30", "2030-01-31T09:00"]},
    "flag": {"type": "boolean"},
    "list": {"anyOf": [_WORDS, {"type": "string"}]},
    "table": {"type": "object", "additionalProperties": _WORD},
}
_BY_NAME: dict[str, Schema] = {
    "needs": _REFERENCES,
    "after": _REFERENCES,
    "args": _WORDS,
    "call_args": {"type": ["array", "string"]},
    "call_kwargs": {"type": ["object", "string"]},
    "stdin": {"anyOf": [_WORD, _INPUT]},
    "resources": {"type": "object", "additionalProperties": {"type": "number"}},
    "each": _WORDS,
    "table": {"anyOf": [_WORD, {"type": "array", "items": _BY_KIND["table"]}]},
    "commands": {"anyOf": [_WORD, _WORDS]},
    "batch": {"type": "integer", "minimum": 1},
    "matrix": {"type": "object", "additionalProperties": {"anyOf": [_WORDS, _WORD]}},
}


def job_file_schema() -> Schema:
    """It lists only the usual spellings. The real parser accepts more of them, and also checks
    rules that a schema cannot state."""
    fields = {"$ref": "#/definitions/job"}
    one_timing = {"oneOf": [{"required": ["cron"]}, {"required": ["every"]}]}
    raw_bytes = {
        "type": "object",
        "properties": {"hex": {"type": "string", "pattern": "^([0-9a-fA-F]{2})*$"}},
        "required": ["hex"],
        "additionalProperties": False,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tuirunner job file",
        "type": "object",
        "properties": {
            "defaults": fields,
            "job": {"type": "array", "items": fields},
            "schedule": {"type": "array", "items": _table(OF_SCHEDULE) | one_timing},
        },
        "additionalProperties": False,
        "definitions": {
            "job": _table(OF_JOB) | {"not": {"required": ["delay", "at"]}},
            "word": {"anyOf": [{"type": ["string", "number", "boolean"]}, raw_bytes]},
        },
    }


def _table(fields: Mapping[str, Field]) -> Schema:
    properties = {name: _property(field) for name, field in fields.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _property(field: Field) -> Schema:
    if field.choices:
        return {"description": field.help, "enum": list(field.choices)}
    shape = _BY_NAME.get(field.name) or _BY_KIND[field.kind]
    # In draft 7 of JSON Schema, keys beside a `$ref` are ignored, so it is wrapped in `allOf`.
    return {"description": field.help} | ({"allOf": [shape]} if "$ref" in shape else shape)
