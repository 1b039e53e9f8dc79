"""Small versions of well-known models, with random weights."""

import torch
import torchvision
import transformers as hf

TEXT = {"vocab_size": 99, "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 32}


def with_statistics(model):
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for vector in layer.weight, layer.bias, layer.running_mean, layer.running_var:
                vector.data.uniform_(0.5, 1)
    return model


def resnet(kind):
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type=kind)
    return with_statistics(hf.ResNetForImageClassification(config))


def mobilenet():
    stages = [[1, 8, 1, 1], [2, 8, 2, 2]]
    return with_statistics(torchvision.models.MobileNetV2(10, 0.25, stages))


def vit():
    config = hf.ViTConfig(image_size=16, patch_size=8, intermediate_size=48, **TEXT)
    return hf.ViTForImageClassification(config)


def bert():
    return hf.BertModel(hf.BertConfig(intermediate_size=48, max_position_embeddings=64, **TEXT))


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(n_positions=64, bos_token_id=0, eos_token_id=0, **TEXT))


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(intermediate_size=48, num_key_value_heads=2, **TEXT))


def image():
    return (torch.randn(1, 3, 16, 16),), {}


def tokens(length=7):
    mask = torch.ones(2, length, dtype=torch.long)
    mask[1, -2:] = 0
    return (torch.randint(99, (2, length)),), {"attention_mask": mask}


# A maker, and its arguments.
MODELS = {
    "resnet18": (lambda: resnet("basic"), image),
    "resnet50": (lambda: resnet("bottleneck"), image),
    "mobilenet": (mobilenet, image),
    "vit": (vit, image),
    "bert": (bert, tokens),
    "gpt2": (gpt2, tokens),
    "llama": (llama, tokens),
}


def first_of(output):
    return output if isinstance(output, torch.Tensor) else output[0]
