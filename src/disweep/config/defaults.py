"""The YAML files that ship in conf/. Nothing else reads them, apart from Hydra when it composes a run."""

from copy import deepcopy
from functools import cache, lru_cache
from importlib import resources
from pathlib import Path
from typing import Any, cast

import yaml

FOLDER = Path(str(resources.files("disweep.conf")))
PRIMARY = FOLDER / "config.yaml"


def names(group: str) -> list[str]:
    """List the built-in options of a config `group`, in alphabetical order.

    >>> "beta_vae" in names("model")
    True
    """
    return list(_files(group))


@cache
def _files(group: str) -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in (FOLDER / group).glob("*.yaml")))


@cache
def written(group: str, name: str) -> dict[str, Any]:
    """Return the file `name` of `group` as it is written, or {} if there is none. Do not change the result.

    >>> written("model", "beta_vae")["beta"]
    '${strength}'
    """
    path = _files(group).get(name)
    return dict(yaml.safe_load(path.read_bytes()) or {}) if path else {}


def primary() -> dict[str, Any]:
    """Return config.yaml as it is written. Do not change the result."""
    return written("", PRIMARY.stem)


def resolved(group: str, name: str, strength: float = 0) -> dict[str, Any]:
    """Return the keys that `group=name` gives a run whose other keys have their defaults.

    The files of its defaults list are merged in, and interpolations are resolved. The result is a copy.

    Args:
        group: The config group, such as `metrics`.
        name: The option. A name that is not built in gives {}.
        strength: The value of `${strength}`.

    >>> resolved("model", "s2_dip_vae_i", strength=5)["lambda_d"]
    50
    >>> resolved("metrics", "validation")["validation"]["labels"]
    100
    """
    return deepcopy(_resolved(group, name, strength))


@lru_cache(maxsize=4096, typed=True)
def _resolved(group: str, name: str, strength: float) -> dict[str, Any]:
    return cast(dict[str, Any], _resolve({group: _merged(group, name), "strength": strength})[group])


@cache
def steps(model: str) -> int:
    """Return the number of updates that `model` trains for by default.

    >>> steps("beta_vae"), steps("s2_factor_vae")
    (300000, 150000)
    """
    return int(_resolve({"steps": primary()["steps"], "model": _resolved("model", model, 0)})["steps"])


def sampler(model: str) -> str:
    """Name the sampler that `model` trains with by default.

    >>> sampler("beta_vae"), sampler("ada_gvae")
    ('uniform', 'pairs')
    """
    entries = [*primary()["defaults"], *written("model", model).get("defaults", ())]
    choices = [choice for entry in entries if isinstance(entry, dict) for choice in entry.items()]
    return [str(option) for group, option in choices if "sampler" in group][-1]


def register_resolvers() -> None:
    """Teach OmegaConf `${times:a,b}`, which the files use."""
    from omegaconf import OmegaConf

    OmegaConf.register_new_resolver("times", lambda a, b: a * b, replace=True)


@cache
def _merged(group: str, name: str) -> Any:
    # Imported here, since a run's identity needs only `written`, and OmegaConf is slow to import.
    from omegaconf import OmegaConf

    if name not in _files(group):
        return {}
    content: Any = OmegaConf.load(_files(group)[name])
    included = [entry for entry in content.pop("defaults", ()) if entry in names(group)]
    return OmegaConf.merge(*(_merged(group, entry) for entry in included), content) if included else content


def _resolve(config: dict[str, Any]) -> dict[str, Any]:
    from omegaconf import OmegaConf

    register_resolvers()
    return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(config), resolve=True))
