"""Convert a SmolLM2 checkpoint to GGUF, for llama-server. Needs `gguf` and numpy, but not torch.

python benchmarks/smollm_to_gguf.py FOLDER OUT.gguf
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
STORED_AS = gguf.GGMLQuantizationType.Q8_0


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_tensors(path: Path) -> Iterator[tuple[str, Weights]]:
    """The safetensors package cannot give bfloat16 to numpy, so this reads the format itself."""
    data = np.memmap(path, np.uint8, mode="r")
    header_end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:header_end].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{path}: {name} is {entry['dtype']}; only BF16 weights can be converted")
        start, end = (header_end + offset for offset in entry["data_offsets"])
        # A bfloat16 is the upper half of a float32.
        bits = data[start:end].view("<u2").astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def interleave_halves(weights: Weights, heads: int) -> Weights:
    """Transformers rotates row i of a head with the row half a head later; llama.cpp rotates neighbours."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1)
    return weights[rows.transpose(0, 2, 1).ravel()]


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], settings: dict[str, Any]) -> None:
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)  # The chat template writes it.
    writer.add_chat_template(settings["chat_template"])


def add_weights(writer: gguf.GGUFWriter, path: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in read_tensors(path):
        layer = name.removesuffix(".weight")
        if heads := rotated_heads.get(layer.rpartition(".")[2]):
            weights = interleave_halves(weights, heads)
        target = f"{names[layer]}.weight"
        if weights.ndim == 1:  # llama.cpp wants its norms in float32.
            writer.add_tensor(target, weights)
        else:
            writer.add_tensor(target, gguf.quantize(weights, STORED_AS), raw_dtype=STORED_AS)


def main() -> None:
    parser = argparse.ArgumentParser(description="Convert a SmolLM2 checkpoint to GGUF with 8-bit weights.")
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(FILES)}")
    parser.add_argument("out", type=Path, help="the GGUF file to write")
    arguments = parser.parse_args()
    folder = arguments.folder
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        parser.error(f"{folder} lacks {', '.join(missing)}")

    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(arguments.out, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, read_json(folder / "tokenizer.json"), read_json(folder / "tokenizer_config.json"))
    add_weights(writer, folder / "model.safetensors", config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
