"""Loads a Keras model or a SavedModel, and converts it to a float32 .tflite for one sample."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from pipeline.common.errors import PipelineError
from pipeline.compiler.tflite import serialize_model

MAX_MESSAGE_LENGTH = 300


class _LoadedModel(NamedTuple):
    function: Callable[..., list[Any]]  # of the inputs, in order
    inputs: dict[str, Any]  # by name, each with a shape and a dtype
    owner: Any  # which tracks the variables for the converter


def _summarize_error(error: Exception) -> str:
    return " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())[:MAX_MESSAGE_LENGTH]


def _load_keras_model(path: Path) -> _LoadedModel:
    try:
        model = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
        inputs = model.inputs
    except Exception as error:  # Keras documents no narrower type
        advice = "call model.export(directory) where the model is defined, and compile that"
        if "safe_mode" in str(error):
            message = f"it holds code, such as a Lambda layer, which is never run: {advice}"
        elif match := re.search(r"(?:locate \w+|Unknown layer:) '(.+?)'", str(error)):
            message = f"it needs {match[1]!r}, which is not part of Keras: {advice}"
        else:
            message = f"Keras cannot load it: {_summarize_error(error)}"
        raise PipelineError(message) from None

    def call_model(*values: Any) -> list[Any]:
        is_sequential = isinstance(model, keras.Sequential)
        arguments = values[0] if is_sequential else keras.tree.pack_sequence_as(model.input, values)
        return list(keras.tree.flatten(model(arguments, training=False)))

    return _LoadedModel(call_model, {tensor.name: tensor for tensor in inputs}, tf.Module())


def _sort_names(names: Any) -> list[str]:
    """Sort output_2 before output_10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(9), name))


def _load_saved_model(path: Path) -> _LoadedModel:
    try:
        owner = tf.saved_model.load(str(path.absolute()))
    except Exception as error:  # it can be of protobuf, of TensorFlow or an OSError
        raise PipelineError(f"TensorFlow cannot load it: {_summarize_error(error)}") from None
    if (function := owner.signatures.get("serving_default")) is None:
        raise PipelineError(
            f"it has the signatures {[*owner.signatures]}, expected serving_default"
        )
    specifications = function.structured_input_signature[1]
    inputs = {name: specifications[name] for name in _sort_names(specifications)}

    def call_signature(*values: Any) -> list[Any]:
        outputs = function(**dict(zip(inputs, values, strict=True)))
        return [outputs[name] for name in _sort_names(outputs)]

    return _LoadedModel(call_signature, inputs, owner)


def _create_specification(index: int, name: str, tensor: Any) -> Any:
    shape, dtype = list(tensor.shape), tf.as_dtype(tensor.dtype).name
    if None in shape[1:] or dtype != "float32":
        raise PipelineError(
            f"its input {name!r} is {dtype} {shape}, "
            "expected float32 with a fixed size on every axis but the first"
        )
    return tf.TensorSpec([size or 1 for size in shape], dtype, f"input_{index}")


def _restore_interface(content: bytes, input_names: list[str]) -> bytes:
    """The converter shuffles and renames the inputs and outputs. Its signature identifies them."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph, (signature,) = model.subgraphs[0], model.signatureDefs
    entries = {item.name.decode(): item for item in (*signature.inputs, *signature.outputs)}
    output_names = [f"output_{index}" for index in range(len(signature.outputs))]
    graph.inputs = [entries[f"input_{index}"].tensorIndex for index in range(len(input_names))]
    graph.outputs = [entries[name].tensorIndex for name in output_names]
    for index, name in enumerate(input_names):
        entries[f"input_{index}"].name = name
    return serialize_model(model)


def convert_to_float_tflite(path: Path) -> bytes:
    """Return the model with a batch of 1, unless it fixes another size.

    Raises:
        PipelineError: The model is corrupt, needs Python code, or has no TFLite equivalent.
    """
    model = (_load_saved_model if path.is_dir() else _load_keras_model)(path)
    specifications = [
        _create_specification(i, *item) for i, item in enumerate(model.inputs.items())
    ]
    try:
        function = tf.function(model.function, autograph=False).get_concrete_function(
            *specifications
        )
        model.owner.used_variables = list(function.variables)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], model.owner)
        # A SavedModel's recurrent layers were traced with a variable batch size.
        converter._experimental_default_to_single_batch_in_tensor_list_ops = True
        content = converter.convert()
    except Exception as error:  # of tracing, which runs the layers, or of the converter
        kinds = sorted(set(re.findall(r"'tf\.(\w+)' op", str(error))))
        reason = f"TFLite lacks {', '.join(kinds)}" if kinds else _summarize_error(error)
        raise PipelineError(f"TensorFlow cannot convert it: {reason}") from None
    return _restore_interface(content, list(model.inputs))
