"""Well-known models with their real weights run whole, and match PyTorch."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download

import loopwright as lw

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
from hub_models import MAKERS, SMOLLM, load

pytestmark = pytest.mark.filterwarnings("error:loopwright")


@pytest.fixture(autouse=True)
def fresh():
    torch._dynamo.reset()
    with torch.no_grad():
        yield


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * float(abs(theirs).max()))


@pytest.mark.parametrize("name", MAKERS)
def test_a_model_matches(name):
    model, inputs = load(name)
    assert_close(
        torch.compile(model, backend="loopwright", fullgraph=True)(*inputs), model(*inputs)
    )


def test_minilm_matches_from_its_onnx_file():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ours, theirs = lw.from_onnx(path), onnxruntime.InferenceSession(path)
    for shape in (1, 12), (3, 77), (1, 300):
        ids = np.random.default_rng(0).integers(1000, 20000, shape)
        mask = np.ones_like(ids)
        mask[-1, -5:] = 0
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
        assert_close(ours(**inputs)[0], theirs.run(None, inputs)[0])
    assert len(ours._variants) == 1


def test_smollm_generates_the_same_text():
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(SMOLLM)(
        "A compiler is", return_tensors="pt"
    )
    theirs = model.generate(**prompt, max_new_tokens=24, do_sample=False)
    model.forward = torch.compile(model.forward, backend="loopwright", dynamic=True, fullgraph=True)
    assert model.generate(**prompt, max_new_tokens=24, do_sample=False).tolist() == theirs.tolist()
