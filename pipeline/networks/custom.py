"""Loads the torch.nn.Module that params.yaml names, and returns a verified translation of it."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor, nn

from pipeline.common.errors import PipelineError
from pipeline.common.fingerprints import parse_network_modules
from pipeline.networks.tracing import trace_module
from pipeline.networks.translation import TranslatedNetwork, translate_graph
from pipeline.params.architecture import CustomModelParams

PACKAGE_NAME = "_custom_network"  # of the file's directory, so that relative imports work
MAX_RELATIVE_ERROR = 1e-4  # float32 sums in another order differ by about 1e-6
# These differ, so that a module that depends on the batch size fails the comparison.
TRACE_BATCH_SIZE, COMPARISON_BATCH_SIZE = 3, 8


@contextmanager
def _isolate_imports(directory: Path, module_paths: set[Path]) -> Iterator[None]:
    """Make the user's modules importable, and unload them afterwards, so that none is stale."""
    saved_path, saved_flag, saved_names = sys.path[:], sys.dont_write_bytecode, set(sys.modules)
    sys.path[:] = [str(directory.resolve()), *sys.path, str(Path.cwd())]
    # Cached bytecode would hide an edit that keeps a file's size, within the same second.
    sys.dont_write_bytecode = True
    sys.modules[PACKAGE_NAME] = package = ModuleType(PACKAGE_NAME)
    package.__path__ = [sys.path[0]]
    importlib.invalidate_caches()
    try:
        yield
    finally:
        user_paths = module_paths | {path.parent for path in module_paths}
        user_names = [PACKAGE_NAME]
        for name in sys.modules.keys() - saved_names:
            attributes = getattr(sys.modules[name], "__dict__", {})
            locations = [attributes.get("__file__"), *(attributes.get("__path__") or ())]
            if any(location and Path(location).resolve() in user_paths for location in locations):
                user_names.append(name)
        for name in user_names:
            sys.modules.pop(name, None)
        sys.path[:], sys.dont_write_bytecode = saved_path, saved_flag


class _NetworkBuilder:
    """Runs the user's code. Each error becomes one line that names the file."""

    def __init__(self, params: CustomModelParams, feature_count: int, class_count: int) -> None:
        self.params, self.feature_count, self.class_count = params, feature_count, class_count
        self.path = Path(params.path)
        self.module_paths = {path.resolve(): path for path in parse_network_modules(self.path)}

    @contextmanager
    def report_errors(self, context: str) -> Iterator[None]:
        try:
            yield
        except PipelineError as error:
            raise PipelineError(f"{self.path}: {error}") from error
        except (Exception, SystemExit) as error:
            location = str(self.path)
            for frame in traceback.extract_tb(error.__traceback__):
                if path := self.module_paths.get(Path(frame.filename).resolve()):
                    location = f"{path}:{frame.lineno}"
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise PipelineError(f"{location}: {context}: {cause}") from error

    def create_module(self, frame_count: int) -> nn.Module:
        name, arguments = self.params.class_name, deepcopy(self.params.arguments)
        # A file's random draws on import must not shift the initial weights of later constructions.
        with self.report_errors("the import failed"), torch.random.fork_rng([]):
            definitions = importlib.import_module(f"{PACKAGE_NAME}.{self.path.stem}")
            module_class = getattr(definitions, name, None)
            if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
                raise PipelineError(
                    f"model.class_name is {name!r}, expected a torch.nn.Module class in this file"
                )
        sizes = self.feature_count, frame_count, self.class_count
        call = [f"feature_count={sizes[0]}, frame_count={sizes[1]}, class_count={sizes[2]}"]
        call += [f"{key}={value!r}" for key, value in arguments.items()]
        with self.report_errors(f"{name}({', '.join(call)}) failed"):
            return module_class(*sizes, **arguments)

    def compute_logits(self, module: nn.Module, features: Tensor) -> Tensor:
        shape = f"[batch, {self.feature_count} features, {features.shape[2]} frames]"
        with self.report_errors(f"forward failed on {shape}"):
            logits = module.eval()(features.clone())
            expected_shape = [len(features), self.class_count]
            actual = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            if not isinstance(logits, Tensor) or actual != expected_shape:
                raise PipelineError(
                    f"forward returned {actual}, expected logits [batch, class] = {expected_shape}"
                )
        return logits

    def translate_module(
        self, module: nn.Module, frame_count: int, stream: bool
    ) -> TranslatedNetwork:
        """Return the translation of `module`, after comparing the logits of the two."""
        features = torch.randn(COMPARISON_BATCH_SIZE, self.feature_count, frame_count)
        expected = self.compute_logits(module, features)  # this also initializes lazy layers
        with self.report_errors("torch.fx cannot trace forward"):
            root, graph = trace_module(module)
        with self.report_errors("the traced forward failed"):
            example = torch.randn(TRACE_BATCH_SIZE, *features.shape[1:])
            network = translate_graph(root, graph, example, stream=stream)
        actual = network.eval()(network.arrange_input(features.mT)).flatten(1)
        difference, peak = (actual - expected).abs().max(), expected.abs().max()
        if not difference <= MAX_RELATIVE_ERROR * peak:
            raise PipelineError(
                f"{self.path}: the translated network's logits differ from the module's by "
                f"{difference:.3g}, expected at most {MAX_RELATIVE_ERROR * peak:.3g}: "
                "remove hooks, randomness, in-place changes to reused tensors, "
                "and branches on self.training"
            )
        return network.train()


def _randomize_state(module: nn.Module) -> nn.Module:
    """Change `module` in place, so that no layer starts as zero or as the identity."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim > 1:
            nn.init.kaiming_normal_(tensor)
        elif tensor.is_floating_point():
            is_gain = name.endswith(("weight", "running_var"))
            tensor.uniform_(*((0.5, 1.5) if is_gain else (-0.2, 0.2)))
    return module


@torch.no_grad()
def build_custom_network(
    params: CustomModelParams,
    feature_count: int,
    frame_count: int,
    class_count: int,
    *,
    stream: bool,
) -> TranslatedNetwork:
    """Return the user's module in the pipeline's layers, with the module's initial weights.

    Args:
        frame_count: The frames in a window. With `stream` it is an upper limit, and the result's
            `window_frame_count` is the longest window in which no stride leaves a remainder.
        stream: Whether the network follows a streaming front end, which forbids padding in time.

    Raises:
        PipelineError: The user's code fails, has unsupported layers, or differs from the result.
    """
    builder = _NetworkBuilder(params, feature_count, class_count)
    with _isolate_imports(builder.path.parent, set(builder.module_paths)):
        with torch.random.fork_rng([]):
            if stream:
                module = builder.create_module(frame_count)
                frame_count = builder.translate_module(module, frame_count, stream).receptive_field
            module = builder.create_module(frame_count)
            builder.compute_logits(
                module, torch.zeros(TRACE_BATCH_SIZE, feature_count, frame_count)
            )
            builder.translate_module(_randomize_state(module), frame_count, stream)
        return builder.translate_module(builder.create_module(frame_count), frame_count, stream)
