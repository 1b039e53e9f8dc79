"""Exports an image classifier as C, for classify.c.

python export_classifier.py microsoft/resnet-50 out
cc -O2 -march=native -fno-math-errno -Iout classify.c out/classifier.c -lm -pthread -o out/classify
cd out && ./classify photo.ppm
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

import loopwright as lw

SIDE = 224


class Classifier(torch.nn.Module):
    """From the bytes of a picture, row by row, to the probability of each class."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForImageClassification.from_pretrained(name)
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        self.mean, self.deviation = torch.tensor([processor.image_mean, processor.image_std]) * 255

    def forward(self, pixels: Any) -> Any:
        image = ((pixels - self.mean) / self.deviation).permute(2, 0, 1)
        return self.model(image[None]).logits[0].softmax(0)


def main() -> None:
    name, folder = sys.argv[1:]
    classifier = Classifier(name).eval()
    pixels = torch.zeros(SIDE, SIDE, 3, dtype=torch.uint8)
    function = lw.from_torch(classifier, pixels, name="classifier")
    lw.export(function, "cpu", folder, schedule="auto", weights_file=True)
    labels = classifier.model.config.id2label
    Path(folder, "labels.txt").write_text(
        "".join(f"{labels[at]}\n" for at in sorted(labels)), "utf-8"
    )


if __name__ == "__main__":
    main()
