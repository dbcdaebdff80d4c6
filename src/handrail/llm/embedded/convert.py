"""SmolLM3's original safetensors as a 4-bit GGUF file."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray

from handrail.core.language import tr_both, tr_later
from handrail.llm.embedded.worker import Progress, Report

SIZE_RATIO = 0.32
"""The result's size over the original's, at most: 4.5 bits for 16, and 8.5 for the embeddings."""
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Tensor:
    name: str
    file: Path
    offset: int
    shape: tuple[int, ...]

    @property
    def kind(self) -> Kind:
        if len(self.shape) == 1:
            return Kind.F32
        return Kind.Q8_0 if self.name == "token_embd.weight" else Kind.Q4_0

    @property
    def original_size(self) -> int:
        return 2 * int(np.prod(self.shape))


def convert(
    config: dict[str, Any], tokenizer: dict[str, Any], shards: Sequence[Path], target: Path, report: Report
) -> None:
    """Write the GGUF file `target`, holding one tensor in memory at a time."""
    writer = gguf.GGUFWriter(target, "smollm3")
    _describe_model(writer, config)
    _describe_tokenizer(writer, tokenizer, config)
    tensors = [tensor for shard in shards for tensor in _tensors(shard, config["num_hidden_layers"])]
    for tensor in tensors:
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.kind)
        writer.add_tensor_info(tensor.name, shape, np.dtype(np.uint8), int(np.prod(shape)), tensor.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    done, total = 0, sum(tensor.original_size for tensor in tensors)
    for tensor in tensors:
        writer.write_tensor_data(_quantized(tensor, config))
        done += tensor.original_size
        report(Progress(tr_later("Converting"), done, total))
    writer.close()


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name("SmolLM3-3B")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    texts, kinds = zip(*(tokens[number] for number in range(config["vocab_size"])), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")  # llama.cpp's name for Llama 3's splitting rules with no BOS
    writer.add_token_list(list(texts))
    writer.add_token_types(list(kinds))
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(shard: Path, layers: int) -> Iterator[Tensor]:
    """The shard's tensors. The safetensors package would not do: it cannot give bfloat16 to numpy."""
    with shard.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, layers)
    for original, entry in header.items():
        name = names.get_name(original, try_suffixes=(".weight",))
        if name is None or entry["dtype"] != "BF16":
            raise ValueError(
                tr_both(
                    "its tensor {original} ({dtype}) is not one of SmolLM3's",
                    original=original,
                    dtype=entry["dtype"],
                )
            )
        yield Tensor(name, shard, start + entry["data_offsets"][0], tuple(entry["shape"]))


def _quantized(tensor: Tensor, config: dict[str, Any]) -> NDArray[Any]:
    weights: NDArray[Any] = np.memmap(tensor.file, "<u2", "r", tensor.offset, tensor.shape)
    heads = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}.get(tensor.name.split(".")[-2])
    if heads:  # the original rotates each head's two halves against each other, llama.cpp neighbouring rows
        weights = weights.reshape(config[heads], 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    slices = (weights[row : row + ROWS_AT_ONCE] for row in range(0, len(weights), ROWS_AT_ONCE))
    floats = ((rows.astype(np.uint32) << 16).view(np.float32) for rows in slices)
    return np.concatenate([gguf.quantize(np.asarray(rows), tensor.kind) for rows in floats])
