"""Grammars of JSON schemas, against the jsonschema package."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from oczy.model.llamacpp.grammar.matching import start
from oczy.model.llamacpp.grammar.rules import Unsupported
from oczy.model.llamacpp.grammar.schemas import Compiler

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def record(required=None, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties if required is None else required),
    }


def matches(grammar, data):
    return start(grammar).ends_after(data)


def written(grammar, seed):
    """A random walk, which must never be stuck. It tends to close what is open."""
    chance, state, data = random.Random(seed), start(grammar), b""
    while not state.complete or (not state.closed and chance.random() < 0.8):
        bytes_ = [*chance.sample(b'"]}', 3) * (chance.random() < 0.3), *chance.sample(range(256), 256)]
        byte = next(bytes([each]) for each in bytes_ if state.after(bytes([each])))
        state, data = state.after(byte), data + byte
    return json.loads(data.decode())


TREE = {"$defs": {"a/b": record(["v"], v=WHOLE, next={"$ref": "#/$defs/a~1b"})}, "$ref": "#/$defs/a~1b"}
PETS = {"oneOf": [record(kind={"const": "cat"}, lives=WHOLE), record(kind={"const": "dog"}), TEXT]}
CASES = [
    ({}, [1.5, "é😀\n", [[], {"a": None}], -2e-7]),
    ({"type": "object"}, [{}, {"a": {"b": [1]}}]),
    (record(["b"], a=TEXT, b=WHOLE, c=False), [{"b": 1}, {"b": 1, "a": ""}, {"a": "x", "b": -3}]),
    (record(**{'a"\\\n': TEXT, "": WHOLE, "é ::=": {"const": 1}}), [{'a"\\\n': "", "": 0, "é ::=": 1}]),
    ({"type": ["string", "null"], "minLength": 2, "maxLength": 3}, [None, "é😀", "abc"]),
    ({"type": "string", "enum": ["a", "ab", "abc", 1, None], "maxLength": 2}, ["a", "ab"]),
    ({"enum": [[1], [1, 2], {"a": 1}, {}], "maxItems": 1, "required": ["a"]}, [{"a": 1}, [1]]),
    ({"enum": list(range(5000))}, [0, 4999]),
    ({"anyOf": [WHOLE, {"type": "array", "items": TEXT, "minItems": 2, "maxItems": 3}]}, [1, ["a", "b"]]),
    ({"type": "array", "prefixItems": [TEXT, WHOLE], "items": False, "minItems": 1}, [["a"], ["a", 1]]),
    ({"type": "array", "items": WHOLE, "maxItems": 10**12}, [[], [1] * 50]),
    ({"type": "string", "maxLength": 10**12}, ["a" * 300]),
    (TREE, [{"v": 1, "next": {"v": 2, "next": {"v": 3}}}]),
    (record([], endless=record(again={"$ref": "#/properties/endless"})), [{}]),
    (PETS, [{"kind": "cat", "lives": 9}, {"kind": "dog"}, "fish"]),
    ({"allOf": [record(a={"minimum": 3}), record(a=WHOLE, b=TEXT)]}, [{"a": 3, "b": ""}]),
    ({"type": "object", "additionalProperties": WHOLE, "propertyNames": {"pattern": "^x"}}, [{"xa": 1}]),
    ({"type": "object", "patternProperties": {"^(.*)$": WHOLE}, "minProperties": 1}, [{"a": 1, "b": 2}]),
    ({"type": "number", "exclusiveMinimum": 0, "maximum": 0.1}, [0.1, 0.001]),
    ({"type": "integer", "exclusiveMinimum": 0, "maximum": 2**53 - 1}, [1, 2**53 - 1]),
    ({"type": "string", "pattern": r"^[a-c\d]+(-[^\s\"]{2}|\.é)?$", "minLength": 1}, ["a1-x!", "b.é"]),
    ({"type": "string", "pattern": "^[β-ω一-龥]+$", "minLength": 2, "maxLength": 4}, ["βω", "中文中文"]),
    ({"type": "string", "pattern": "ab|c"}, ["xaby", "c"]),
    ({"type": "string", "format": "date"}, ["2024-02-29", "1999-12-31"]),
]


@pytest.mark.parametrize(("schema", "values"), CASES)
def test_all_that_is_written_is_valid_and_usual_values_can_be_written(schema, values):
    grammar = Compiler().compile(schema)
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    for seed in range(6):
        validator.validate(written(grammar, seed))
    for value in values:
        assert matches(grammar, json.dumps(value, ensure_ascii=False).encode())
        indented = json.dumps(value, ensure_ascii=False, indent=2).encode()
        assert matches(grammar, indented) or "enum" in schema  # whose values have one spelling


BOUNDS = st.integers(-30, 130) | st.integers(-300, 300).map(lambda it: it / 4)
NUMBERS = st.fixed_dictionaries(
    {"type": st.sampled_from(["integer", "number"])},
    optional=dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], BOUNDS)
    | {"multipleOf": st.sampled_from([0.5, 3, 10])},
)


@given(NUMBERS, st.lists(BOUNDS))
def test_a_number_is_allowed_just_if_it_is_valid(schema, numbers):
    state = start(Compiler().compile({"anyOf": [schema, {"type": "null"}]}))
    for number in [*numbers, *(it for it in schema.values() if not isinstance(it, str))]:
        assert state.ends_after(f"{number + 0:g}".encode()) == Draft202012Validator(schema).is_valid(number)


KEYWORDS = (
    "type enum const properties required additionalProperties items prefixItems minItems maxItems anyOf oneOf"
)
KEYWORDS += " allOf $ref minLength maxLength pattern minimum exclusiveMaximum propertyNames minProperties a"
ATOMS = st.sampled_from(
    [None, True, False, 0, 2, -1, 1.5, "a", "#", "#/a", "object", "array", "string", "(", "^a+$"]
)
JUNK = st.recursive(
    ATOMS,
    lambda it: st.lists(it, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS.split()), it, max_size=4),
)


@pytest.mark.slow
@settings(max_examples=1000)
@given(st.dictionaries(st.sampled_from(KEYWORDS.split()), JUNK, max_size=3))
def test_any_json_is_held_or_refused(schema):
    try:
        grammar = Compiler().compile(schema)
    except Unsupported:
        return
    value = written(grammar, 0)
    if Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
        Draft202012Validator(schema).validate(value)


def nested(depth, wrap):
    schema = TEXT
    for _ in range(depth):
        schema = wrap(schema)
    return schema


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (record(a={"$ref": "other.json#/a"}), "at a: .*not a pointer into this schema"),
        ({"$ref": "#/$defs/none"}, "points at nothing"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"anyOf": [{"$ref": "#"}, TEXT]}, "leads back to itself"),
        (record(again={"$ref": "#"}), "no value satisfies it"),
        ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "no value satisfies it"),
        ({"enum": []}, "no value satisfies it"),
        (record(a=record(b={"type": "text"})), r"at a\.b: there is no type 'text'"),
        ({"minItems": "3"}, "'minItems' cannot be '3'"),
        ({"maximum": float("nan")}, "'maximum' cannot be nan"),
        ({"const": "\ud800"}, "cannot be written as JSON"),
        ({"uniqueItems": True}, "'uniqueItems' is not supported"),
        ({"oneOf": [WHOLE, {"type": "number"}]}, "may overlap"),
        ({"pattern": "^(?!a)"}, "look-around"),
        ({"pattern": "(a?){99999}"}, "may be empty"),
        ({"pattern": "a{99999999999}"}, "cannot be read"),
        (nested(5000, lambda it: {"items": it}), "nested too deeply"),
        (nested(40, lambda it: {"allOf": [it, it]}), "combines over 200"),
        pytest.param(
            {"allOf": [{"anyOf": [{"minLength": 1}, {"minLength": 2}]} for _ in range(40)]},
            "too large",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_what_cannot_be_held_is_refused_with_its_place_and_cause(schema, cause):
    with pytest.raises(Unsupported, match=cause):
        Compiler().compile(schema)


def test_an_ambiguous_grammar_takes_bounded_work():
    """Each bracket doubles the ways to read what came before it."""
    twice = {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "maxItems": most} for most in (2, 3)]}
    assert matches(Compiler().compile(twice), b"[" * 20 + b"]" * 20)


def test_white_space_is_bounded():
    state = start(Compiler().compile({"type": "object"}))
    assert state.after(b"{\n    ")
    assert not state.after(b"{" + b"\n" * 3)
    assert not state.after(b"{\n" + b" " * 30)
