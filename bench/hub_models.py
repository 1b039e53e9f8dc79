"""Well-known models with their real weights, for the benchmark and the tests of whole models."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

TOKENS = 128
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class First(torch.nn.Module):
    """A model of Hugging Face as a function from tensors to its first output."""

    def __init__(self, model: Any, *names: str, **fixed: Any) -> None:
        super().__init__()
        self.model, self.names, self.fixed = model, names, fixed

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.fixed)[0]


def image() -> tuple[Any, ...]:
    return (torch.randn(1, 3, 224, 224),)


def resnet(depth: int) -> tuple[Any, tuple[Any, ...]]:
    model = getattr(torchvision.models, f"resnet{depth}")()
    weights = hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors")
    model.load_state_dict(load_file(weights))
    return model, image()


def mobilenet() -> tuple[Any, tuple[Any, ...]]:
    """Its weights are random. A pass in training gives its norms statistics that fit them."""
    model = torchvision.models.mobilenet_v2()
    for layer in model.modules():
        layer.momentum = 1.0
    model(torch.randn(2, 3, 224, 224))
    return model, image()


def vit() -> tuple[Any, tuple[Any, ...]]:
    model = hf.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return First(model, "pixel_values"), image()


def minilm() -> tuple[Any, tuple[Any, ...]]:
    model = hf.AutoModel.from_pretrained(MINILM, add_pooling_layer=False)
    ids = torch.randint(1000, 20000, (1, TOKENS))
    return First(model, "input_ids", "attention_mask"), (ids, torch.ones_like(ids))


def decoder(name: str) -> tuple[Any, tuple[Any, ...]]:
    """The scores of the token that follows a prompt."""
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    ids = torch.randint(1000, 20000, (1, TOKENS))
    return First(model, "input_ids", use_cache=False, logits_to_keep=1), (ids,)


MAKERS: dict[str, Callable[[], tuple[Any, tuple[Any, ...]]]] = {
    "ResNet-18": lambda: resnet(18),
    "ResNet-50": lambda: resnet(50),
    "MobileNetV2": mobilenet,
    "ViT-B/16": vit,
    "MiniLM": minilm,
    "GPT-2": lambda: decoder("openai-community/gpt2"),
    "SmolLM2": lambda: decoder(SMOLLM),
}


def load(name: str) -> tuple[Any, tuple[Any, ...]]:
    """The model and its inputs."""
    torch.manual_seed(0)
    hf.logging.disable_progress_bar()
    model, inputs = MAKERS[name]()
    return model.eval(), inputs
