"""Stand-ins for what only disentanglement_lib has. Imported runs name them in their stored configs."""

from pathlib import Path

from torch import Tensor

from disweep.common.errors import InputError
from disweep.datasets.base import Dataset, ImageSet
from disweep.models import Objective, Posterior


class TrainedElsewhere(Objective):
    """Stands for an objective that disweep cannot rebuild, with any `settings`. Its network can be used."""

    def __init__(self, **settings: object) -> None:
        super().__init__()

    def regularizer(self, posterior: Posterior) -> Tensor:
        """Refuse any `posterior`."""
        raise InputError("This objective is disentanglement_lib's, and cannot be trained here.")


class DataElsewhere(Dataset):
    """Stands for a dataset that disweep does not have."""

    def open(self, data_dir: Path) -> ImageSet:
        """Refuse any `data_dir`, and say how to name the data."""
        raise InputError(
            "The model was trained on a dataset that disweep does not have. "
            "Import it again with dataset=npz dataset.path=FILE."
        )
