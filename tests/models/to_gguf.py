"""Writes a SmolLM2 model from Hugging Face as one file for llama.cpp: `to_gguf.py NAME FILE`."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - teaches numpy the type of the weights
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

name, file = sys.argv[1:]
config, tokenizer, settings = (
    json.loads(Path(hf_hub_download(name, f"{part}.json")).read_text())
    for part in ["config", "tokenizer", "tokenizer_config"]
)
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

out = gguf.GGUFWriter(file, "llama")
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(heads["q_proj"])
out.add_head_count_kv(heads["k_proj"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([kinds[token in special] for token in tokens])
out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
out.add_bos_token_id(config["bos_token_id"])
out.add_eos_token_id(config["eos_token_id"])
out.add_chat_template(settings["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for own, weights in load_file(hf_hub_download(name, "model.safetensors")).items():
    if count := heads.get(own.split(".")[-2]):
        # llama.cpp rotates neighbouring rows of a head, and Transformers its two halves.
        halves = weights.reshape(count, 2, -1, weights.shape[1])
        weights = halves.swapaxes(1, 2).reshape(weights.shape)
    kind = "float32" if weights.ndim == 1 else "float16"
    out.add_tensor(names.get_name(own, try_suffixes=[".weight"]), weights.astype(kind))

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
