"""Ordinary Keras models with random weights. Only a subprocess imports this, and so TensorFlow."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from pipeline.compiler.conversion.converter import convert_in_this_process

IMAGE, SEQUENCE = (12, 10, 3), (12, 5)


def build_sequential(shape, *model_layers):
    return keras.Sequential([keras.Input(shape), *model_layers])


def build_classifier(shape, *model_layers):
    return build_sequential(shape, *model_layers, layers.Dense(4, activation="softmax"))


def build_transformer():
    source = keras.Input(SEQUENCE)
    x = layers.Dense(8)(source)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, activation="relu")(x)))
    return keras.Model(source, layers.Dense(4)(layers.GlobalAveragePooling1D()(x)))


def build_attention():
    source = keras.Input(SEQUENCE)
    x = layers.Attention()([layers.Dense(6)(source), layers.Dense(6)(source)])
    return keras.Model(source, layers.Dense(4)(layers.Flatten()(x)))


def build_detector():
    source = keras.Input((16, 16, 3))
    fine = layers.LeakyReLU(0.1)(layers.Conv2D(8, 3, 2, "same")(layers.Rescaling(0.5, -1)(source)))
    coarse = layers.Conv2D(8, 3, 2, activation="swish")(layers.ZeroPadding2D(1)(fine))
    x = layers.Concatenate()([fine, layers.UpSampling2D()(coarse)])
    boxes = layers.Reshape((-1, 4))(layers.Conv2D(8, 1)(x))
    return keras.Model(source, [boxes, layers.Conv2D(2, 1, activation="sigmoid")(x)])


def build_two_input_model():
    image, vector = keras.Input(IMAGE, name="image"), keras.Input((6,), name="extra")
    x = layers.GlobalMaxPooling2D()(layers.Conv2D(4, 3)(image))
    x = layers.Concatenate()([x, layers.Maximum()([vector, layers.Dense(6)(x)])])
    return keras.Model([image, vector], [layers.Dense(3)(x), layers.Dense(1)(x)])


def build_mobilenet_block():
    source = keras.Input(IMAGE)
    x = layers.BatchNormalization()(layers.Conv2D(12, 1, use_bias=False)(source))
    x = layers.DepthwiseConv2D(3, padding="same")(layers.Activation("hard_swish")(x))
    x = layers.ReLU(6)(layers.BatchNormalization()(x))
    gate = layers.Conv2D(12, 1, activation="hard_sigmoid")(
        layers.GlobalAveragePooling2D(keepdims=True)(x)
    )
    return keras.Model(source, source + layers.Conv2D(3, 1)(x * gate))


BUILDERS = {
    "dense": lambda: build_classifier(
        (7,),
        layers.Normalization(mean=0.5, variance=2.0),
        layers.Dense(16, activation="relu"),
        layers.Dropout(0.2),
    ),
    "conv2d": lambda: build_classifier(
        IMAGE,
        layers.Conv2D(8, 3, activation="relu"),
        layers.BatchNormalization(),
        layers.MaxPooling2D(),
        layers.SeparableConv2D(8, 3, padding="same"),
        layers.PReLU(shared_axes=[1, 2]),
        layers.AveragePooling2D(2),
        layers.Flatten(),
    ),
    "dilated_conv2d": lambda: build_classifier(
        IMAGE,
        layers.Conv2D(6, 3, dilation_rate=2, padding="same", activation="relu"),
        layers.DepthwiseConv2D(3, dilation_rate=3, padding="same"),
        layers.SeparableConv2D(6, 3, dilation_rate=2),
        layers.GlobalAveragePooling2D(),
    ),
    "conv1d": lambda: build_classifier(
        SEQUENCE,
        layers.Conv1D(8, 3, activation="relu"),
        layers.MaxPooling1D(),
        layers.SeparableConv1D(8, 3, activation="elu"),
        layers.GlobalMaxPooling1D(),
    ),
    "dilated_conv1d": lambda: build_classifier(
        SEQUENCE,
        layers.Conv1D(8, 3, dilation_rate=2, padding="causal", activation="relu"),
        layers.Conv1D(8, 3, dilation_rate=4, padding="same"),
        layers.BatchNormalization(),
        layers.GlobalAveragePooling1D(),
    ),
    "upsampling": lambda: build_sequential(
        IMAGE,
        layers.Conv2D(4, 3, 2),
        layers.UpSampling2D(),
        layers.Cropping2D(1),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Resizing(9, 7),
    ),
    "autoencoder_2d": lambda: build_sequential(
        IMAGE,
        layers.Conv2D(6, 3, 2, "same", activation="relu"),
        layers.Conv2DTranspose(6, 3, 2, "same", activation="relu"),
        layers.Conv2DTranspose(3, 2, activation="sigmoid"),
    ),
    "autoencoder_1d": lambda: build_sequential(
        SEQUENCE,
        layers.Conv1D(6, 3, 3, "same", activation="relu"),
        layers.UpSampling1D(),
        layers.Conv1DTranspose(5, 4, 2, "same"),
    ),
    "lstm": lambda: build_classifier(SEQUENCE, layers.LSTM(8)),
    "stacked_lstm": lambda: build_classifier(
        SEQUENCE,
        layers.Conv1D(6, 3),
        layers.LSTM(8, return_sequences=True),
        layers.LSTM(6, dropout=0.2),
    ),
    "long_lstm": lambda: build_classifier((128, 6), layers.LSTM(32)),
    "stateful_lstm": lambda: keras.Sequential(
        [keras.Input((4, 3), batch_size=1), layers.LSTM(6, stateful=True)]
    ),
    "unrolled_lstm": lambda: build_classifier(SEQUENCE, layers.LSTM(8, unroll=True)),
    "gru": lambda: build_classifier(SEQUENCE, layers.GRU(8)),
    "simple_rnn": lambda: build_classifier(SEQUENCE, layers.SimpleRNN(8)),
    "bidirectional": lambda: build_classifier(
        SEQUENCE, layers.Bidirectional(layers.LSTM(6, return_sequences=True)), layers.Flatten()
    ),
    "lstm_autoencoder": lambda: build_sequential(
        SEQUENCE,
        layers.LSTM(6),
        layers.RepeatVector(12),
        layers.LSTM(6, return_sequences=True),
        layers.TimeDistributed(layers.Dense(5)),
    ),
    "attention": build_attention,
    "transformer": build_transformer,
    "gelu": lambda: build_classifier((7,), layers.Dense(16, activation="gelu")),
    "embedding_head": lambda: build_sequential((7,), layers.Dense(16), layers.UnitNormalization()),
    "detector": build_detector,
    "two_inputs": build_two_input_model,
    "mobilenet_block": build_mobilenet_block,
}


def build_model(name):
    """Return a model whose biases are not 0, and whose normalization layers suit normal noise."""
    keras.utils.set_random_seed(0)
    model, rng = BUILDERS[name](), np.random.default_rng(0)
    for weights in model.trainable_weights:
        if len(weights.shape) == 1 or "alpha" in weights.name:
            weights.assign_add(np.float32(rng.normal(0, 0.1, weights.shape)))
    normalizations = [item for item in model.layers if isinstance(item, layers.BatchNormalization)]
    for layer in normalizations:
        layer.momentum = 0.0
    if normalizations:
        model(generate_samples(model)[0], training=True)
    return model


def generate_samples(model):
    rng = np.random.default_rng(1)
    return [np.float32(rng.normal(size=(32, *tensor.shape[1:]))) for tensor in model.inputs]


def save_model(name, directory):
    """Write model.keras and data.npz, and return Keras's outputs on that data."""
    model = build_model(name)
    model.save(directory / "model.keras")
    np.savez(directory / "data.npz", *(samples := generate_samples(model)))
    if model.inputs[0].shape[0] == 1:
        return [model.predict(samples[0], batch_size=1, verbose=0)]
    outputs = model(samples if len(samples) > 1 else samples[0])
    return [np.asarray(output) for output in keras.tree.flatten(outputs)]


def convert_by_tutorial(name, dtype):
    """Convert as TensorFlow's guide does, which leaves the batch size open if it can."""
    model = build_model(name)
    if any(isinstance(layer, layers.RNN | layers.Bidirectional) for layer in model.layers):
        source = keras.Input(model.input_shape[1:], batch_size=1)
        model = keras.Model(source, model(source))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if dtype != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if dtype == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if dtype == "int8":
        converter.representative_dataset = lambda: ([x[None]] for x in generate_samples(model)[0])
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def convert_saved_copy(name, path):
    """Save a model in the format that `path` names, and return its float32 conversion."""
    model = build_model(name)
    (model.save if path.suffix else model.export)(path)
    return convert_in_this_process(path, None)[0]


class Doubling(layers.Layer):
    def call(self, values):
        return 2 * values


def convert_unsupported_model(case, path):
    """The Lambda layer creates a file beside `path` whenever it is called."""
    marker_path = path.with_name("marker")
    shape, *model_layers = {
        "lambda": [
            (3,),
            layers.Lambda(
                lambda x, name: open(name, "w").close() or x,  # noqa: PTH123
                (3,),
                arguments={"name": str(marker_path)},
            ),
        ],
        "custom": [(3,), Doubling()],
        "variable_length": [(None, 3), layers.Conv1D(2, 3)],
    }[case]
    build_sequential(shape, *model_layers).save(path)
    marker_path.unlink(missing_ok=True)
    convert_in_this_process(path, None)
