"""Looking at what a dataset gives to a model."""

import torch


def rendered(images, rows=slice(None), seed=0):
    """The rows of an ImageSet as an array (rows, channels, height, width)."""
    render = images.renderer(torch.device("cpu"))
    return render(torch.tensor(images.stored[rows]), torch.Generator().manual_seed(seed)).numpy()
