import warnings

import pytest


@pytest.fixture
def fresh_torch():
    """Seeded, with nothing compiled and no gradients. What is left to PyTorch is an error."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch._dynamo.reset()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "loopwright")
        yield
