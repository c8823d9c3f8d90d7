"""A BERT checkpoint as an ONNX graph.

Most sentence encoders, and nearly all that users fine-tune, are published as BERT weights alone, and exporting them
would take PyTorch. The graph reads one unpadded text, so it needs no attention mask.
"""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from safetensors.numpy import load_file

_EMBEDDINGS = """
    rows = Constant <value = int64[2] {{-1, {width}}}> ()
    heads = Constant <value = int64[3] {{-1, {heads}, {head_width}}}> ()
    scale = Constant <value = float {{{scale}}}> ()
    words = Gather (embeddings_word_embeddings_weight, input_ids)
    segments = Gather (embeddings_token_type_embeddings_weight, token_type_ids)
    places = Gather (embeddings_position_embeddings_weight, position_ids)
    embedded = Sum (words, segments, places)
    flat = Reshape (embedded, rows)
    state0 = LayerNormalization <epsilon = {epsilon}> (flat, embeddings_LayerNorm_weight, embeddings_LayerNorm_bias)
"""

_LAYER = """
    query{n} = Gemm <transB = 1> (state{n}, {w}attention_self_query_weight, {w}attention_self_query_bias)
    key{n} = Gemm <transB = 1> (state{n}, {w}attention_self_key_weight, {w}attention_self_key_bias)
    value{n} = Gemm <transB = 1> (state{n}, {w}attention_self_value_weight, {w}attention_self_value_bias)
    split_query{n} = Reshape (query{n}, heads)
    split_key{n} = Reshape (key{n}, heads)
    split_value{n} = Reshape (value{n}, heads)
    queries{n} = Transpose <perm = [1, 0, 2]> (split_query{n})
    keys{n} = Transpose <perm = [1, 2, 0]> (split_key{n})
    values{n} = Transpose <perm = [1, 0, 2]> (split_value{n})
    products{n} = MatMul (queries{n}, keys{n})
    scores{n} = Mul (products{n}, scale)
    attention{n} = Softmax (scores{n})
    mixed{n} = MatMul (attention{n}, values{n})
    by_token{n} = Transpose <perm = [1, 0, 2]> (mixed{n})
    joined{n} = Reshape (by_token{n}, rows)
    attended{n} = Gemm <transB = 1> (joined{n}, {w}attention_output_dense_weight, {w}attention_output_dense_bias)
    residual{n} = Add (attended{n}, state{n})
    middle{n} = LayerNormalization <epsilon = {epsilon}> (
        residual{n}, {w}attention_output_LayerNorm_weight, {w}attention_output_LayerNorm_bias)
    wide{n} = Gemm <transB = 1> (middle{n}, {w}intermediate_dense_weight, {w}intermediate_dense_bias)
    active{n} = com.microsoft.Gelu (wide{n})
    narrow{n} = Gemm <transB = 1> (active{n}, {w}output_dense_weight, {w}output_dense_bias)
    total{n} = Add (narrow{n}, middle{n})
    state{next} = LayerNormalization <epsilon = {epsilon}> (
        total{n}, {w}output_LayerNorm_weight, {w}output_LayerNorm_bias)
"""

_MODEL = """
    <ir_version: 9, opset_import: ["": 17, "com.microsoft": 1]>
    bert (int64[1, n] input_ids, int64[1, n] token_type_ids, int64[1, n] position_ids)
        => (float[n, {width}] state{depth}) {{ {body} }}
"""


class Shape(NamedTuple):
    """What a config.json says of the network beyond its weights."""

    width: int
    heads: int
    depth: int
    epsilon: float

    @classmethod
    def of(cls, config: dict[str, Any]) -> Self:
        width, heads, depth = (int(config[key]) for key in ("hidden_size", "num_attention_heads", "num_hidden_layers"))
        return cls(width, heads, depth, float(config.get("layer_norm_eps", 1e-12)))


def is_plain_bert(config: dict[str, Any]) -> bool:
    """Whether a model's config.json describes the very network that `open_session` builds."""
    positions = config.get("position_embedding_type", "absolute")
    return (config.get("model_type"), config.get("hidden_act"), positions) == ("bert", "gelu", "absolute")


def open_session(weights: Path, shape: Shape, options: onnxruntime.SessionOptions) -> Any:
    """A session from the token ids of one text to one state a token."""
    model = onnx.parser.parse_model(_source(shape))
    used = {name for node in model.graph.node for name in node.input}
    renamed = {name.removeprefix("bert.").replace(".", "_"): array for name, array in load_file(weights).items()}
    arrays = {name: array.astype(np.float32, copy=False) for name, array in renamed.items() if name in used}
    # Handed over beside the graph: inside it they would be copied twice more, and limited to 2 GB.
    for name, array in arrays.items():
        tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=weights.name)
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    options.add_external_initializers(list(arrays), values)
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _source(shape: Shape) -> str:
    head_width = shape.width // shape.heads
    sizes = shape._asdict() | {"head_width": head_width, "scale": head_width**-0.5, "epsilon": f"{shape.epsilon:e}"}
    layers = (_LAYER.format(n=n, next=n + 1, w=f"encoder_layer_{n}_", **sizes) for n in range(shape.depth))
    return _MODEL.format(body=_EMBEDDINGS.format(**sizes) + "".join(layers), **sizes)
