"""Projects the network's embeddings of windows to two dimensions."""

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from pipeline.compiler.graph import Graph
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.tflite import write_tflite
from pipeline.evaluation.streaming_inference import StreamingOutputs
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.error_analysis import EmbeddingPoint

MAX_POINT_COUNT = 640
MIN_TSNE_POINT_COUNT = 20  # PCA is used for fewer


def _sample_windows(outputs: StreamingOutputs) -> NDArray[np.int64]:
    """Return the sorted indices of random windows, with the same quota for every class."""
    indices = np.random.default_rng(0).permutation(len(outputs.window_steps))
    labels, class_count = outputs.window_labels[indices], len(outputs.corpus.index.classes)
    quota = MAX_POINT_COUNT // class_count
    return np.sort(np.hstack([indices[labels == label][:quota] for label in range(class_count)]))


def compute_embeddings(windows: NDArray[np.int8], graph: Graph) -> NDArray[np.int8]:
    """Return the last layer's input [window, unit], for inputs [window, column, feature]."""
    if not (operators := graph.operators[:-1]):
        return windows.reshape(len(windows), -1)
    backbone = write_tflite(Graph.from_operators(graph.input, operators))
    return ReferenceInterpreter(backbone, is_approximate=True).run_batch(windows)


def project_embeddings(embeddings: NDArray[np.int8]) -> NDArray[np.float64]:
    """Return coordinates [point, 2] from 0 to 1."""
    vectors = np.pad(embeddings.astype(float), ((0, 0), (0, 1)))
    vectors += np.random.default_rng(0).normal(0, 0.01, vectors.shape)  # t-SNE fails on equal ones
    projection = PCA(2, random_state=0)
    if len(vectors) >= MIN_TSNE_POINT_COUNT:
        projection = TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, random_state=0)
    points = projection.fit_transform(vectors).astype(float)
    return np.asarray((points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9))


def build_embedding_points(outputs: StreamingOutputs, bundle: Bundle) -> list[EmbeddingPoint]:
    """Return the points of the report's embedding plot, at most MAX_POINT_COUNT."""
    assert outputs.window_inputs is not None
    indices = _sample_windows(outputs)
    embeddings = compute_embeddings(outputs.window_inputs[indices], bundle.plan.graph)
    points = project_embeddings(embeddings).round(3)
    entries = [outputs.corpus.index.entries[index] for index in outputs.window_entries[indices]]
    predictions = outputs.window_logits[indices].argmax(axis=1)
    return [
        EmbeddingPoint(x=x, y=y, label=entry.label, predicted=predicted, recording=entry.name)
        for (x, y), entry, predicted in zip(points, entries, predictions, strict=True)
    ]
