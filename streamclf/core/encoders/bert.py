"""A BERT checkpoint as an ONNX graph whose matrix products run on 8-bit integers.

Most sentence encoders, and nearly all that users fine-tune, are published as BERT weights alone, and exporting them
would take PyTorch. The graph reads one unpadded text, so it needs no attention mask.
"""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.typing import NDArray
from safetensors.numpy import load_file

Weights = dict[str, NDArray[Any]]

# With a weight past this, two products can overflow the 16 bits in which AVX2 adds them, and other processors do not.
_LARGEST_WEIGHT = 63
_OLD_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}

_MODEL = """
    <ir_version: 9, opset_import: ["": 17, "com.microsoft": 1]>
    bert (int64[1, n] input_ids, int64[1, n] position_ids) =>
        (float[1, n, {width}] state{depth}, float[1, n, {width}] middle{inner}, float[1, n, {width}] state{inner}) {{
        words = Gather (word_table, input_ids)
        places = Gather (place_table, position_ids)
        embedded = Add (words, places)
        state0 = LayerNormalization <epsilon = {epsilon}> (embedded, first_gain, first_shift)
        {layers}
    }}
"""

_LAYER = """
    rounded{n}, step{n}, zero{n} = DynamicQuantizeLinear (state{n})
    mixed{n} = com.microsoft.QAttention <num_heads = {heads}>
        (rounded{n}, project{n}, project{n}_bias, step{n}, project{n}_scale, , zero{n})
    attended{n} = com.microsoft.DynamicQuantizeMatMul (mixed{n}, join{n}, join{n}_scale, , join{n}_bias)
    residual{n} = Add (attended{n}, state{n})
    middle{n} = LayerNormalization <epsilon = {epsilon}> (residual{n}, middle{n}_gain, middle{n}_shift)
    wide{n} = com.microsoft.DynamicQuantizeMatMul (middle{n}, widen{n}, widen{n}_scale, , widen{n}_bias)
    active{n} = com.microsoft.Gelu (wide{n})
    narrowed{n} = com.microsoft.DynamicQuantizeMatMul (active{n}, narrow{n}, narrow{n}_scale, , narrow{n}_bias)
    total{n} = Add (narrowed{n}, middle{n})
    state{next} = LayerNormalization <epsilon = {epsilon}> (total{n}, last{n}_gain, last{n}_shift)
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


def read_weights(path: Path) -> Weights:
    """The encoder's weights under their present names, without those of any head on top."""
    weights = {}
    for name, array in load_file(path).items():
        name = name.removeprefix("bert.")
        for old, new in _OLD_NAMES.items():
            name = name.replace(old, new)
        if name.startswith(("embeddings.", "encoder.")) and name.endswith((".weight", ".bias")):
            weights[name] = array.astype(np.float32, copy=False)
    return weights


def open_session(weights: Weights, shape: Shape, options: onnxruntime.SessionOptions) -> Any:
    """A session from one text's token ids to their last states, and those after and before an inner attention."""
    try:
        arrays = _initializers(weights, shape.depth)
    except KeyError as error:
        raise ValueError(f"its model.safetensors lacks the weights {error}.") from None
    sizes = shape._asdict() | {"epsilon": f"{shape.epsilon:e}"}
    layers = "".join(_LAYER.format(n=n, next=n + 1, **sizes) for n in range(shape.depth))
    model = onnx.parser.parse_model(_MODEL.format(layers=layers, inner=2 * shape.depth // 3, **sizes))
    # Handed over beside the graph: inside it they would be copied twice more, and limited to 2 GB.
    for name, array in arrays.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = model.graph.initializer.add(name=name, dims=array.shape, data_type=kind)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="model.safetensors")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    options.add_external_initializers(list(arrays), values)
    # Its fused addition and normalisation takes several times as long as the two apart.
    slower = ["SkipLayerNormFusion"]
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"], disabled_optimizers=slower
    )


def _initializers(weights: Weights, depth: int) -> Weights:
    def normalisation(name: str, source: str) -> Weights:
        return {
            f"{name}_gain": weights[f"{source}.LayerNorm.weight"],
            f"{name}_shift": weights[f"{source}.LayerNorm.bias"],
        }

    def product(name: str, *sources: str) -> Weights:
        matrix, bias = (np.concatenate([weights[f"{each}.{part}"] for each in sources]) for part in ("weight", "bias"))
        scale = np.maximum(np.abs(matrix).max(axis=1), np.float32(1e-20)) / _LARGEST_WEIGHT
        return {
            name: np.rint(matrix.T / scale).astype(np.int8, order="C"),
            f"{name}_scale": scale,
            f"{name}_bias": bias,
        }

    first_segment = weights["embeddings.token_type_embeddings.weight"][0]
    arrays = {
        "word_table": weights["embeddings.word_embeddings.weight"],
        "place_table": weights["embeddings.position_embeddings.weight"] + first_segment,
        **normalisation("first", "embeddings"),
    }
    for n in range(depth):
        layer = f"encoder.layer.{n}"
        arrays |= product(f"project{n}", *(f"{layer}.attention.self.{part}" for part in ("query", "key", "value")))
        arrays |= product(f"join{n}", f"{layer}.attention.output.dense")
        arrays |= normalisation(f"middle{n}", f"{layer}.attention.output")
        arrays |= product(f"widen{n}", f"{layer}.intermediate.dense")
        arrays |= product(f"narrow{n}", f"{layer}.output.dense")
        arrays |= normalisation(f"last{n}", f"{layer}.output")
    return arrays
