"""TensorFlow's formats, written without TensorFlow."""

import json
from dataclasses import dataclass


@dataclass
class Raw:
    """An attribute's value, in text format."""

    text: str


FLOAT, INT32, INT64, BOOL, RESOURCE = (
    Raw(f"type: DT_{name}") for name in ("FLOAT", "INT32", "INT64", "BOOL", "RESOURCE")
)


def dims(sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def shape(*sizes):
    return Raw(f"shape {{ {dims(sizes)} }}")


def func(name):
    return Raw(f'func {{ name: "{name}" }}')


def value(item):
    if isinstance(item, Raw):
        return item.text
    if isinstance(item, list):
        return f"list {{ {' '.join(map(value, item))} }}"
    return (
        f"{ {bool: 'b', int: 'i', str: 's'}[type(item)] }: {json.dumps(item, ensure_ascii=False)}"
    )


def node(name, op, *inputs, device="", **attrs):
    fields = [("name", name), ("op", op), *(("input", text) for text in inputs)]
    text = " ".join(
        f"{key}: {json.dumps(item, ensure_ascii=False)}"
        for key, item in [*fields, *[("device", device)] * bool(device)]
    )
    text += "".join(
        f' attr {{ key: "{key}" value {{ {value(item)} }} }}' for key, item in attrs.items()
    )
    return f"node {{ {text} }}\n"


def placeholder(name, *sizes, dtype=FLOAT, **more):
    return node(name, "Placeholder", dtype=dtype, shape=shape(*sizes), **more)


def ints(name, values, **more):
    sizes = dims([len(values)]) if isinstance(values, list) else ""
    tensor = Raw(f"tensor {{ dtype: DT_INT32 tensor_shape {{ {sizes} }} int_val: {values} }}")
    return node(name, "Const", dtype=INT32, value=tensor, **more)


def function(name, body, result, takes=None, gives=FLOAT, attrs=""):
    """It takes `x`, unless told otherwise, and gives `result`, or each of a list of them."""
    results = zip(result, gives, strict=True) if isinstance(result, list) else [(result, gives)]
    args = "".join(
        f'input_arg {{ name: "{arg}" {kind.text} }} '
        for arg, kind in (takes or {"x": FLOAT}).items()
    )
    returns = ""
    for i, (tensor, kind) in enumerate(results):
        args += f'output_arg {{ name: "y{i}" {kind.text} }} '
        returns += f'ret {{ key: "y{i}" value: "{tensor}" }} '
    body = body.replace("node {", "node_def {")
    return f'function {{ signature {{ name: "{name}" {args} }}\n{body} {returns} {attrs} }}\n'


def library(*functions):
    return f"library {{ {''.join(functions)} }}\n"


def call(name, callee, argument, **more):
    return node(
        name, "StatefulPartitionedCall", argument, Tin=[FLOAT], Tout=[FLOAT], f=func(callee), **more
    )


def meta_graph(graph, tag="serve", **signatures):
    text = f'meta_info_def {{ tags: "{tag}" }}\ngraph_def {{\n{graph}}}\n'
    for name, (fed, fetched) in signatures.items():
        ports = f'inputs {{ key: "input" value {{ name: "{fed}" }} }} '
        ports += f'outputs {{ key: "output" value {{ name: "{fetched}" }} }}'
        text += f'signature_def {{ key: "{name}" value {{ {ports} }} }}\n'
    return text


def saved_model(*meta_graphs):
    return "saved_model_schema_version: 1\n" + "".join(
        f"meta_graphs {{\n{meta}}}\n" for meta in meta_graphs
    )


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    """A field of a binary message: an integer, or text and messages one after the other."""
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def binary_node(name, op, *inputs, device="", type_attr="T", extra=b""):
    """Of float32."""
    attr = field(5, field(1, type_attr), field(2, field(6, 1)))
    return field(
        1,
        field(1, name),
        field(2, op),
        *(field(3, text) for text in inputs),
        field(4, device) * bool(device),
        attr,
        extra,
    )
