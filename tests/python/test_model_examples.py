"""The examples that export a model as C, on small models with random weights."""

import runpy
import subprocess
import sys

import pytest
from support import ROOT

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")
import tokenizers  # noqa: E402
from small_models import llama, resnet  # noqa: E402

EXAMPLES = ROOT / "examples/models"


def output_of(monkeypatch, folder, script, sources, *arguments):
    monkeypatch.setattr(sys, "argv", [script, str(folder), str(folder)])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    subprocess.run(["cc", "-O1", "-I.", *sources, "-lm", "-pthread"], cwd=folder, check=True)
    return subprocess.check_output(["./a.out", *arguments], cwd=folder, text=True)


def test_a_picture_is_classified(monkeypatch, tmp_path):
    torch.manual_seed(0)
    model = resnet("basic").eval()
    model.save_pretrained(tmp_path)
    hf.ViTImageProcessor().save_pretrained(tmp_path)
    pixels = torch.randint(256, (224, 224, 3), dtype=torch.uint8)
    (tmp_path / "photo.ppm").write_bytes(b"P6\n224 224\n255\n" + pixels.numpy().tobytes())
    sources = [EXAMPLES / "classify.c", "classifier.c"]
    chance, label = output_of(
        monkeypatch, tmp_path, "export_classifier.py", sources, "photo.ppm"
    ).split()
    best = model((pixels / 127.5 - 1).permute(2, 0, 1)[None]).logits[0].softmax(0).max(0)
    assert (float(chance), label) == (
        pytest.approx(best.values.item(), abs=1e-3),
        f"LABEL_{best.indices}",
    )


def test_a_text_is_continued(monkeypatch, tmp_path):
    torch.manual_seed(0)
    model = llama().eval()
    model.save_pretrained(tmp_path)
    letters = {chr(33 + at): at for at in range(94)} | {f"<{at}>": at for at in range(94, 99)}
    words = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<98>")
    tokenizer.save_pretrained(tmp_path)
    sources = [EXAMPLES / "generate.c", "step.c"]
    text = output_of(monkeypatch, tmp_path, "export_generator.py", sources, "Once", "6")
    prompt = torch.tensor([[letters[letter] for letter in "Once"]])
    tokens = model.generate(prompt, max_new_tokens=6, do_sample=False, eos_token_id=98)[0]
    assert text.strip() == "".join(tokenizer.convert_ids_to_tokens(tokens)).removesuffix("<98>")
