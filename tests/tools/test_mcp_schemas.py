import pytest
from mcp.types import Tool

from handrail.tools.mcp.schemas import portable_schema

TEXT = {"type": "string"}


def portable(**schema):
    return portable_schema("t", Tool(name="t", input_schema={"type": "object", **schema}))


def test_alternatives_at_the_root_become_one_object_and_a_sentence():
    by_url = {"properties": {"kind": {"const": "url"}, "url": TEXT}, "required": ["kind", "url"]}
    by_file = {"properties": {"kind": {"const": "file"}, "file": TEXT}, "required": ["kind", "file"]}

    schema = portable(oneOf=[by_url, {"$ref": "#/$defs/File"}], **{"$defs": {"File": by_file}})

    kind = {"anyOf": [{"const": "url"}, {"const": "file"}]}
    assert schema["parameters"] == {
        "type": "object",
        "$defs": {"File": by_file},
        "properties": {"kind": kind, "url": TEXT, "file": TEXT},
        "required": ["kind"],
    }
    assert schema["description"] == "Give one of: kind and url; kind and file."


def test_all_of_is_merged_and_an_array_gets_items():
    parts = [{"properties": {"a": TEXT}, "required": ["a"]}, {"properties": {"b": {"type": "array"}}}]

    assert portable(allOf=parts, **{"not": {"required": ["c"]}})["parameters"] == {
        "type": "object",
        "properties": {"a": TEXT, "b": {"type": "array", "items": {}}},
        "required": ["a"],
    }


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"type": "string", "required": True}}},
        {"properties": {"$top": TEXT}},
        {"$ref": "#/$defs/Missing"},
        {"$ref": "#/$defs/A", "$defs": {"A": {"$ref": "#/$defs/A"}}},
        {"anyOf": [{"properties": {"a": TEXT, "b": {"$ref": "#/anyOf/0/properties/a"}}}]},
    ],
)
def test_a_schema_that_cannot_be_mended_is_not_offered(schema):
    assert portable(**schema) is None
