"""What `disweep run --cfg` and `--info` print."""

from collections.abc import Sequence
from pathlib import Path

from omegaconf import OmegaConf

from disweep.common.errors import InputError, unknown
from disweep.results.records import Json
from disweep.sweep.planning import grid
from disweep.sweep.planning.composer import Composer, Sources, composing, dotted_keys
from disweep.sweep.planning.interpolation import Resolver
from disweep.sweep.planning.overrides import Axes


def files(words: Sequence[str], config_dir: Path | None, config_name: str | None) -> str:
    """List the YAML files that are merged over conf/config.yaml, in their order.

    Args:
        words: The overrides.
        config_dir: The folder of the user's YAML files.
        config_name: The user's primary config in that folder.
    """
    with composing(Sources(config_dir, config_name)) as composer:
        choices = [choice for (choice,) in _one_point(composer, words).values() if composer.takes(choice)]
        composer.compose(choices)
        return "\n".join(f"{key or '(top level)':<12} {path}" for path, key in composer.files(choices))


def config(
    words: Sequence[str],
    config_dir: Path | None,
    config_name: str | None,
    part: str,
    package: str | None,
    *,
    resolve: bool,
) -> str:
    """Return one run's config as YAML.

    Args:
        words: The overrides.
        config_dir: The folder of the user's YAML files.
        config_name: The user's primary config in that folder.
        part: `job`, `hydra` or `all`.
        package: The one key to show, or None for all.
        resolve: Show the values that the run gets, in place of the interpolations.
    """
    with composing(Sources(config_dir, config_name)) as composer:
        axes = _one_point(composer, words)
        shown = _composed(composer, axes)
        hydra = {} if part == "job" else {"hydra": shown["hydra"]}
        del shown["hydra"]
        if resolve and part != "hydra":
            points = grid.points(composer, axes)
            if (runs := sum(len(point.seeds) for point in points)) > 1:
                raise InputError(
                    f"--resolve prints one run's config, but here are {runs:,} runs. "
                    "Choose one, as with dataset=, model=, strength= and seed=."
                )
            shown = points[0].config.stored()
        content = hydra | ({} if part == "hydra" else shown)
        if package in (None, "_global_"):
            return OmegaConf.to_yaml(content)
        if package not in set(dotted_keys(content)):
            raise unknown("key", str(package), dotted_keys(content))
        for key in str(package).split("."):
            content = content[key]
        is_leaf = not isinstance(content, dict | list)
        return f"{content}\n" if is_leaf else f"# @package {package}\n{OmegaConf.to_yaml(content)}"


def _one_point(composer: Composer, words: Sequence[str]) -> Axes:
    axes = composer.read(words)
    for first, *others in axes.values():
        if others:
            raise InputError(
                f"--cfg and --info show one config, but {first.key} has {len(others) + 1:,} values. "
                f"Give one, as in {first}, or list the sweep's runs with dry_run=true."
            )
    return axes


def _composed(composer: Composer, axes: Axes) -> Json:
    template, axes = next(grid.expand(composer, axes, [grid.launcher_step(multirun=False)]))
    resolver = Resolver(template, composer.apply)
    resolver.move_to([choice for (choice,) in axes.values() if not composer.takes(choice)])
    return resolver.plain
