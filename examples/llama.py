"""A Llama of Hugging Face transformers that runs on tilemint, and decodes from CUDA graphs.

It has the size of Llama 3.2 1B and random weights, so nothing is downloaded. See docs/transformers.md.
"""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from tilemint.transformers import accelerate, warm_up

ONE_BILLION = {
    "hidden_size": 2048,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 8192,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}


def random_model(**sizes: Any) -> Any:
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(LlamaConfig(**ONE_BILLION | sizes), dtype=torch.bfloat16).eval()


if __name__ == "__main__":
    torch.manual_seed(0)
    llama = accelerate(random_model())
    warm_up(llama, max_batch=1)
    prompt = torch.randint(llama.config.vocab_size, (1, 4096), device="cuda")
    print(llama.generate(prompt, max_new_tokens=32)[0, 4096:].tolist())
