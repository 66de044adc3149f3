"""Traces a user's module with torch.fx, and describes the operations that its output depends on."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

# The modules, functions and methods of each kind, which translation.py has a method for.
OPERATION_NAMES = {
    "convolution": "Conv1d Conv2d",
    "linear": "Linear",
    "batch_norm": "BatchNorm1d BatchNorm2d",
    "relu": "ReLU relu relu_",
    "addition": "add add_",
    "max_pool": "MaxPool1d MaxPool2d max_pool1d max_pool2d",
    "global_pool": "AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveMaxPool1d AdaptiveMaxPool2d "
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool1d adaptive_max_pool2d",
    "average_pool": "AvgPool1d AvgPool2d avg_pool1d avg_pool2d",
    "reduction": "mean amax max",
    "dropout": "Dropout Dropout1d Dropout2d dropout dropout1d dropout2d",
    "reshape": "Identity Flatten flatten view reshape squeeze unsqueeze contiguous clone float",
    "transpose": "transpose permute",
    "index": "getitem getattr",
}
KINDS = {name: kind for kind, names in OPERATION_NAMES.items() for name in names.split()}
# The names of a function's positional arguments after its input.
ARGUMENT_NAMES = {
    "relu": ("inplace",),
    "addition": ("other",),
    "max_pool": ("kernel_size", "stride", "padding", "dilation", "ceil_mode"),
    "average_pool": ("kernel_size", "stride", "padding"),
    "reduction": ("dim", "keepdim"),
    "dropout": ("p", "training"),
    "transpose": ("dim0", "dim1"),
    "index": ("index",),
}


@dataclass(frozen=True)
class Operation:
    """A node of the graph, with the values that its arguments have on an example input."""

    name: str
    type_name: str
    kind: str | None  # a key of OPERATION_NAMES, or None if it is not supported
    module: Any  # None for a function or method
    arguments: list[Any]  # positional, after the input
    options: dict[str, Any]  # the module's attributes, or the arguments by name
    input_nodes: list[fx.Node]  # that compute tensors
    output: Any


def find_tensor(value: object) -> Tensor | None:
    """Return a tensor, or the first one in a tuple such as the result of `max`, or else None."""
    if isinstance(value, tuple | list) and value:
        return find_tensor(value[0])
    return value if isinstance(value, Tensor) else None


def _describe_node(root: nn.Module, node: fx.Node, values: dict[fx.Node, Any]) -> Operation:
    arguments = list(fx.node.map_arg(node.args[1:], values.__getitem__))
    module, type_name = None, getattr(node.target, "__name__", str(node.target))
    if node.op == "call_module":
        module = root.get_submodule(str(node.target))
        name, type_name = str(node.target), type(module).__name__
    elif node.op == "get_attr":
        name, type_name = str(node.target), "tensor attribute"
    else:
        scopes = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        name = ".".join([*scopes[-1:], node.name])
    kind = KINDS.get(type_name)
    if module is None:
        options = dict(zip(ARGUMENT_NAMES.get(kind or "", ()), arguments, strict=False))
        options |= fx.node.map_arg(node.kwargs, values.__getitem__)
    else:
        options = vars(module)
    operands: list[fx.Node] = []
    fx.node.map_arg((node.args, node.kwargs), operands.append)
    input_nodes = [operand for operand in operands if find_tensor(values[operand]) is not None]
    name = name.removeprefix("0.")  # which is the module's name in `root`
    return Operation(name, type_name, kind, module, arguments, options, input_nodes, values[node])


def list_operations(root: nn.Module, graph: fx.Graph, example: Tensor) -> dict[fx.Node, Operation]:
    """Return the operations on tensors that the output depends on, in execution order."""
    interpreter = fx.Interpreter(root.eval(), garbage_collect_values=False, graph=graph)
    interpreter.run(example)
    operations = {}
    modified: dict[fx.Node, fx.Node] = {}  # the in-place operation that replaced each tensor
    for node in graph.nodes:
        operations[node] = operation = _describe_node(root, node, interpreter.env)
        for index, source in enumerate(operation.input_nodes):
            while source in modified:
                source = modified[source]
            operation.input_nodes[index] = source
        is_in_place = operation.type_name.endswith("_") or operation.options.get("inplace")
        if is_in_place and operation.input_nodes:
            modified[operation.input_nodes[0]] = node
    *nodes, output_node = operations
    live_nodes = set(operations[output_node].input_nodes)
    for node in reversed(nodes):
        if node in live_nodes:
            live_nodes.update(operations[node].input_nodes)
    return {node: operations[node] for node in nodes if node in live_nodes}


class _Tracer(fx.Tracer):
    """Marks the nodes that are excluded from training, which no comparison of logits shows."""

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        node = super().create_node(*args, **kwargs)
        is_eval = (
            node.op == "call_module" and not self.root.get_submodule(str(node.target)).training
        )
        node.meta["is_frozen"] = is_eval or not torch.is_grad_enabled()
        return node


@torch.enable_grad()
def trace_module(module: nn.Module) -> tuple[nn.Module, fx.Graph]:
    """Trace `module` in training mode, and return the root that the graph's names refer to."""
    # Inside a container, the optional arguments of forward keep their defaults.
    root = nn.Sequential(module).train()
    return root, _Tracer().trace(root)
