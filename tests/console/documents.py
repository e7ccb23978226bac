"""Checks real traffic against docs/openapi.json and docs/asyncapi.json, and notes what it has seen."""

import json
import re
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012
from rig import ROOT

OPENAPI, ASYNCAPI = (json.loads((ROOT / f"docs/{name}api.json").read_text()) for name in ("open", "async"))


def closed(schema):
    return {"unevaluatedProperties": False, **schema}


def close_fields(node):
    """The documents leave replies open to later fields. Here, a field that they do not name is a fault."""
    if isinstance(node, list):
        return list(map(close_fields, node))
    if not isinstance(node, dict):
        return node
    node = {key: close_fields(value) for key, value in node.items()}
    if "properties" in node:
        node["properties"] = {name: closed(schema) for name, schema in node["properties"].items()}
    for key in ("items", "additionalProperties", "schema", "payload"):
        if isinstance(node.get(key), dict):
            node[key] = closed(node[key])
    return node


REGISTRY = Registry().with_resources(
    (name, DRAFT202012.create_resource(close_fields(document)))
    for name, document in {"openapi.json": OPENAPI, "asyncapi.json": ASYNCAPI}.items()
)


def faults(value, reference):
    checker = Draft202012Validator.FORMAT_CHECKER
    validator = Draft202012Validator(closed({"$ref": reference}), registry=REGISTRY, format_checker=checker)
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]


def follow(document, *keys):
    """The node under those keys, after any reference, and the pointer to it."""
    node = document
    for key in keys:
        node = node[key]
    if "$ref" in node:
        return follow(document, *node["$ref"].split("/")[1:])
    return node, "#/" + "/".join(key.replace("/", "~1") for key in keys)


def fits(template, path):
    return re.fullmatch(re.sub(r"\\{\w+\\}", "[^/]+", re.escape(template)), path)


def check_body(owner, pointer, content_type, body):
    kind = content_type.partition(";")[0]
    assert kind in owner["content"], f"{pointer} lacks {kind}"
    if "schema" in owner["content"][kind]:
        value = json.loads(body) if kind == "application/json" else body.decode()
        assert faults(value, f"openapi.json{pointer}/content/{kind.replace('/', '~1')}/schema") == []


def check_exchange(response):
    """Checks a reply, and its request too if that was taken. Gives the operation's id."""
    request, status = response.request, str(response.status_code)
    (path,) = (path for path in OPENAPI["paths"] if fits(path, urlsplit(request.url).path))
    keys = "paths", path, request.method.lower()
    operation, _ = follow(OPENAPI, *keys)
    if response.ok and request.body:
        check_body(*follow(OPENAPI, *keys, "requestBody"), request.headers["Content-Type"], request.body)
    elif response.ok:
        assert not operation.get("requestBody", {}).get("required")
    status = status if status in operation["responses"] else f"{status[0]}XX"
    check_body(
        *follow(OPENAPI, *keys, "responses", status), response.headers["Content-Type"], response.content
    )
    return operation["operationId"]


def payload_faults(payload, channel, name):
    message, pointer = follow(ASYNCAPI, "channels", channel, "messages", name)
    kind = message.get("contentType", ASYNCAPI["defaultContentType"])
    if kind == "image/jpeg" and not payload.startswith(b"\xff\xd8"):
        return ["not a JPEG"]
    try:
        value = json.loads(payload) if kind == "application/json" else payload.decode("latin-1")
    except ValueError:
        return ["not JSON"]
    return faults(value, f"asyncapi.json{pointer}/payload")


def check_message(topic, payload, retained):
    """Gives the channel's id, and the names of those of its messages that the payload is."""
    channels = [key for key, channel in ASYNCAPI["channels"].items() if fits(channel["address"], topic)]
    assert channels, f"{topic} is not documented"
    # momentd/all/query fits momentd/{device}/query too.
    channel = min(channels, key=lambda key: ASYNCAPI["channels"][key]["address"].count("{"))
    found = {
        name: payload_faults(payload, channel, name) for name in ASYNCAPI["channels"][channel]["messages"]
    }
    names = {name for name, faults in found.items() if not faults}
    assert names, f"{topic} {payload[:500]}: {found}"
    trait, _ = follow(ASYNCAPI, *ASYNCAPI["operations"][channel]["traits"][0]["$ref"].split("/")[1:])
    assert retained == trait["bindings"]["mqtt"].get("retain", False), topic
    return channel, names
