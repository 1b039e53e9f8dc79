"""Exports one step of a language model as C, for generate.c.

python export_generator.py HuggingFaceTB/SmolLM2-135M-Instruct out
cc -O2 -march=native -fno-math-errno -Iout generate.c out/step.c -lm -pthread -o out/generate
cd out && ./generate "The capital of France is" 20
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

import loopwright as lw

CAPACITY = 256


class Step(torch.nn.Module):
    """From a token, its position and the cache, to the next token and the cache's new row.

    The cache is [position, layer, keys or values, head, depth].
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: Any, position: Any, cache: Any) -> Any:
        past = transformers.DynamicCache()
        for at, layer in enumerate(cache.permute(1, 2, 3, 0, 4)):
            past.update(layer[:1], layer[1:], at)
        slots = torch.arange(CAPACITY + 1)
        seen = (slots < position) | (slots == CAPACITY)
        inputs = {"position_ids": position[None], "attention_mask": seen[None, None, None]}
        logits = self.model(token[None], past_key_values=past, **inputs).logits
        rows = [part[0, :, -1] for layer in past.layers for part in (layer.keys, layer.values)]
        return logits[0, -1].argmax(), torch.stack(rows)


def main() -> None:
    name, folder = sys.argv[1:]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    token, position = torch.zeros(1, dtype=torch.long), torch.zeros(1, dtype=torch.long)
    layers = model(token[None]).past_key_values.layers
    _, heads, _, depth = layers[0].keys.shape
    cache = torch.zeros(CAPACITY, len(layers), 2, heads, depth)
    function = lw.from_torch(Step(model), token, position, cache, name="step")
    lw.export(function, "cpu", folder, schedule="auto", weights_file=True)

    # Each token's bytes, after their count. The tokenizer spells each byte as a letter.
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    words = tokenizer.convert_ids_to_tokens(range(model.config.vocab_size))
    pieces = [bytes(byte_of.get(letter, 32) for letter in word or "")[:255] for word in words]
    Path(folder, "tokens.bin").write_bytes(b"".join(bytes([len(one)]) + one for one in pieces))
    sizes = f"kCapacity = {CAPACITY}, kRow = {cache[0].numel()}, kTokens = {len(pieces)}"
    Path(folder, "sizes.h").write_text(f"enum {{ {sizes}, kEnd = {tokenizer.eos_token_id} }};\n")


if __name__ == "__main__":
    main()
