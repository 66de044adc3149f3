"""The quantized arithmetic of docs/language.md in NumPy, sharing no code with the pipeline."""

import struct
from typing import NamedTuple

import numpy as np

F32 = np.float32
LSTM, GRU, TRANSFORMER = range(3)


class Header(NamedTuple):
    tokenizer: int
    token_count: int
    letter_count: int
    text_bytes: int
    architecture: int
    layer_count: int
    embedding_size: int
    hidden_size: int
    head_count: int
    kv_head_count: int
    context_length: int
    tie_embeddings: int


def round_to_int(x):
    return (x + F32(4096.5)).astype(np.int64) - 4096


def evaluate_polynomial(x, *coefficients):
    total = F32(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = F32(coefficient) + x * total
    return total


def approximate_exp(x):
    exponent = x.clip(-60, 60) * F32(1.44269504)
    fraction = exponent - round_to_int(exponent).astype(F32)
    mantissa = evaluate_polynomial(fraction, 1, 0.69314718, 0.24022651, 0.05550411, 0.00961813)
    return np.ldexp(mantissa, round_to_int(exponent))


def sigmoid(x):
    return 1 / (1 + approximate_exp(-x))


def tanh(x):
    return 2 * sigmoid(2 * x) - 1


def approximate_sin(phase):
    """A full cycle of `phase` is 2**32."""
    wrapped = (phase + 2**30) % 2**32 - 2**30
    x = np.where(wrapped >= 2**30, 2**31 - wrapped, wrapped).astype(F32) * F32(1.46291808e-9)
    return x * evaluate_polynomial(x * x, 1, -0.16666667, 8.3333333e-3, -1.984127e-4, 2.7e-6)


def quantize_vector(x, max_level):
    gain = F32(max_level) / max(np.abs(x).max(), F32(1e-20))
    return round_to_int(x * gain), 1 / gain


def multiply_matrix(weights, scales, biases, x):
    levels, input_scale = quantize_vector(x, 4095)
    result = (weights @ levels).astype(F32) * (input_scale * scales)
    return result if biases is None else result + biases


def apply_rms_norm(x, gains):
    return x * (1 / np.sqrt((x * x).cumsum()[-1] / F32(len(x)) + F32(1e-5))) * gains


class ReferenceModel:
    def __init__(self, model):
        self.model, self.offset = model, 80
        self.header = header = Header(*struct.unpack_from("<12i", model, 28))
        token_count, layers = header.token_count, range(header.layer_count)
        for size in (12 * token_count, 2 * token_count, 8 * header.letter_count, header.text_bytes):
            self.read_array("u1", size)
        self.embedding = self.read_matrix()
        if header.architecture == TRANSFORMER:
            pair_count = header.embedding_size // header.head_count // 2
            self.frequencies = self.read_array("<u4", pair_count).astype(np.int64)
            readers = [self.read_gains, self.read_matrix, self.read_matrix] * 2
            self.layers = [[read() for read in readers] for _ in layers]
            self.final_gains = self.read_gains()
        else:
            self.layers = [(self.read_matrix(), self.read_matrix()) for _ in layers]
            self.projection = self.read_matrix() if header.tie_embeddings else None
        self.head = self.embedding if header.tie_embeddings else self.read_matrix()
        assert self.offset == len(model)
        self.position, self.caches = 0, [{} for _ in layers]
        self.states = np.zeros((header.layer_count, 2, header.hidden_size), F32)

    def read_array(self, dtype, count):
        array = np.frombuffer(self.model, dtype, count, self.offset)
        self.offset += -(-array.nbytes // 16) * 16
        return array

    def read_gains(self):
        return self.read_array("<f4", self.header.embedding_size)

    def read_matrix(self):
        row_count, column_count, bits, has_bias = self.read_array("<i4", 4).tolist()
        scales = self.read_array("<f4", row_count)
        biases = self.read_array("<f4", row_count) if has_bias else None
        lanes = self.read_array("<u2", row_count * -(-column_count * bits // 128) * 8)
        codes = (lanes.reshape(row_count, -1, 1, 8) >> np.arange(0, 16, bits)[:, None]) % 2**bits
        return codes.reshape(row_count, -1)[:, :column_count] - 2 ** (bits - 1), scales, biases

    def run_recurrent_layers(self, x):
        for matrices, (hidden, cell) in zip(self.layers, self.states, strict=True):
            a, b = (  # the gates' terms from the input, and from the hidden state
                multiply_matrix(*matrix, vector).reshape(-1, self.header.hidden_size)
                for matrix, vector in zip(matrices, (x, hidden), strict=True)
            )
            if self.header.architecture == LSTM:
                cell[:] = sigmoid(a[1] + b[1]) * cell + sigmoid(a[0] + b[0]) * tanh(a[2] + b[2])
                x = sigmoid(a[3] + b[3]) * tanh(cell)
            else:
                candidate = tanh(a[2] + sigmoid(a[0] + b[0]) * b[2])
                x = candidate + sigmoid(a[1] + b[1]) * (hidden - candidate)
            hidden[:] = x
        return multiply_matrix(*self.projection, x) if self.projection else x

    def iterate_attention_heads(self, qkv, cache):
        head_count, kv_head_count = self.header.head_count, self.header.kv_head_count
        head_size = self.header.embedding_size // head_count
        heads = qkv.reshape(-1, head_size)
        sin, cos = (approximate_sin(self.frequencies * self.position + p) for p in (0, 2**30))
        even, odd = heads[:-kv_head_count, ::2], heads[:-kv_head_count, 1::2]
        even[:], odd[:] = even * cos - odd * sin, even * sin + odd * cos
        slot = self.position % self.header.context_length
        cache[slot] = [quantize_vector(head, 127) for head in heads[head_count:]]
        for head_index, query in enumerate(heads[:head_count]):
            kv_index = head_index * kv_head_count // head_count
            (keys, key_scales), (values, value_scales) = (
                map(np.array, zip(*(entry[index] for entry in cache.values()), strict=True))
                for index in (kv_index, kv_head_count + kv_index)
            )
            scores = multiply_matrix(keys, key_scales / np.sqrt(F32(head_size)), None, query)
            weights = approximate_exp(scores - scores.max())
            output = multiply_matrix(values.T, 1, None, weights * value_scales)
            yield output * (1 / weights.cumsum()[-1])

    def run_transformer_layers(self, x):
        for layer, cache in zip(self.layers, self.caches, strict=True):
            attention_gains, qkv, output, ffn_gains, up, down = layer
            projected = multiply_matrix(*qkv, apply_rms_norm(x, attention_gains))
            heads = self.iterate_attention_heads(projected, cache)
            x = x + multiply_matrix(*output, np.concatenate([*heads]))
            gate, value = multiply_matrix(*up, apply_rms_norm(x, ffn_gains)).reshape(2, -1)
            x = x + multiply_matrix(*down, gate * sigmoid(gate) * value)
        self.position += 1
        return apply_rms_norm(x, self.final_gains)

    def compute_logits(self, token):
        x = self.embedding[0][token].astype(F32) * self.embedding[1][token]
        if self.header.architecture == TRANSFORMER:
            return multiply_matrix(*self.head, self.run_transformer_layers(x))
        return multiply_matrix(*self.head, self.run_recurrent_layers(x))

    def decode_greedily(self, prompt, token_count):
        """Return the tokens after the prompt, and the logits from which each was chosen."""
        for token in prompt[:-1]:
            self.compute_logits(token)
        tokens, logits = [prompt[-1]], []
        for _ in range(token_count):
            logits.append(self.compute_logits(tokens[-1]))
            tokens.append(1 + int(logits[-1][1:].argmax()))
        return tokens[1:], np.array(logits)
