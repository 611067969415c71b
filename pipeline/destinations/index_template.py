"""The index template for OpenSearch and Elasticsearch, derived from the alerts' JSON schema."""

from importlib.resources import files
from typing import Any

import orjson

Json = dict[str, Any]

DEFAULT_INDEX = "rarepath-alerts"
PRIORITY = 200  # above Elasticsearch's own templates, which have 100
KEYWORD = {"type": "keyword", "ignore_above": 1024}  # as in ECS
BY_DEFINITION = {"#/$defs/ip": {"type": "ip"}, "#/$defs/time": {"type": "date"}}
BY_TYPE = {"integer": "long", "number": "double", "boolean": "boolean"}


def index_template(index: str = DEFAULT_INDEX) -> Json:
    schema = orjson.loads(files("pipeline.alerts").joinpath("alert.schema.json").read_bytes())
    properties = _mapping(schema, schema["$defs"])["properties"] | {"message": {"type": "text"}}
    return {
        "index_patterns": [index],
        "priority": PRIORITY,
        "template": {
            # One odd value leaves its field unsearchable, and does not cost the whole alert.
            "settings": {"index.mapping.ignore_malformed": True},
            "mappings": {
                "properties": properties,
                # An index outlives upgrades, so it also meets fields that it does not know.
                "date_detection": False,
                "dynamic_templates": [
                    {"addresses": {"match": "ip", "mapping": {"type": "ip"}}},
                    {"words": {"match_mapping_type": "string", "mapping": KEYWORD}},
                    {"numbers": {"match_mapping_type": "long", "mapping": {"type": "double"}}},
                ],
            },
        },
    }


def _mapping(field: Json, definitions: Json) -> Json:
    if name := field.get("$ref"):
        return BY_DEFINITION.get(name) or _mapping(definitions[name.split("/")[-1]], definitions)
    if "items" in field:  # any field of an index may hold a list
        return _mapping(field["items"], definitions)
    if field.get("type") == "object":
        inner = field.get("properties", {}).items()
        return {"properties": {name: _mapping(each, definitions) for name, each in inner}}
    if isinstance(field.get("enum", [None])[0], int):
        return {"type": "long"}
    known = BY_TYPE.get(str(field.get("type")))
    return {"type": known} if known else KEYWORD
