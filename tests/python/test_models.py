"""Whole models, with nothing left to PyTorch."""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
pytest.importorskip("torchvision")
from small_models import MODELS, first_of, llama  # noqa: E402

pytestmark = pytest.mark.usefixtures("fresh_torch")


@pytest.mark.parametrize("target", ["cpu", "sim"])
@pytest.mark.parametrize("name", MODELS)
def test_a_small_model_matches(name, target):
    make, inputs = MODELS[name]
    model, (given, named) = make().eval(), inputs()
    run = torch.compile(model, backend="loopwright", fullgraph=True, options={"target": target})
    ours, theirs = (first_of(one(*given, **named)) for one in (run, model))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


def test_text_is_generated_with_a_cache():
    model, prompt = llama().eval(), torch.randint(3, 99, (1, 5))
    options = {"max_new_tokens": 6, "min_new_tokens": 6, "do_sample": False}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    theirs = model.generate(prompt, **options)
    model.forward = torch.compile(model.forward, backend="loopwright", dynamic=True, fullgraph=True)
    ours = model.generate(prompt, **options)
    torch.testing.assert_close(ours.logits, theirs.logits, rtol=1e-4, atol=1e-5)
