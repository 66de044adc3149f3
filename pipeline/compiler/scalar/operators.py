"""The table of operators that can be compiled to a generated function."""

from collections.abc import Callable

from pipeline.compiler.graph import FILTER_KINDS, POOL_KINDS, Operator
from pipeline.compiler.scalar import (
    elementwise,
    interpolation,
    loop,
    matrices,
    movement,
    recurrent,
    softmax,
    vectors,
    windows,
)
from pipeline.compiler.scalar.kernel import Kernel

# A builder raises PipelineError for what it does not support, and one of MALFORMED_ERRORS if the
# operator is inconsistent.
KERNEL_BUILDERS: dict[str, Callable[[Operator], Kernel]] = {
    **elementwise.FUNCTION_BUILDERS,
    **dict.fromkeys(movement.OFFSET_FUNCTIONS, movement.build_selection),
    **dict.fromkeys(FILTER_KINDS, windows.build_filter),
    **dict.fromkeys(POOL_KINDS, windows.build_pool),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "SUM"), windows.build_reduction),
    **dict.fromkeys(vectors.EXTREME_COMPARISONS, vectors.build_extreme_index),
    "BATCH_MATMUL": matrices.build_matrix_product,
    "CONCATENATION": movement.build_concatenation,
    "DEQUANTIZE": elementwise.build_dequantization,
    "L2_NORMALIZATION": vectors.build_l2_normalization,
    "QUANTIZE": elementwise.build_quantization,
    "RESIZE_BILINEAR": interpolation.build_bilinear_resize,
    "SOFTMAX": softmax.build_softmax,
    "SVDF": recurrent.build_svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent.build_lstm,
    "WHILE": loop.build_loop,
}
