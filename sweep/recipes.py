"""A recipe is all that a metric's scores depend on besides the run. It is stored beside them."""

from disweep.errors import InputError
from disweep.records import Json


def of(config: Json) -> Json:
    """Per metric that `config` chooses. This also checks their settings."""
    # `disweep status` reads recipes from frozen plans, and need not wait for this import.
    from disweep.metrics.catalog import metric_version

    scoring = dict(config["scoring"])
    representations = scoring.pop("representations")
    recipes = {}
    for name, spec in config["metrics"].items():
        if not isinstance(spec, dict) or not isinstance(spec.get("_target_"), str):
            raise InputError(f"metrics.{name} must be a mapping with a `_target_`. See docs/your-method.md.")
        ours = spec["_target_"].startswith("disweep.")
        recipes[name] = {
            "version": metric_version(spec),
            "settings": {key: value for key, value in spec.items() if not (ours and key == "_target_")},
            "scoring": scoring,
            "representations": representations,
        }
    return recipes


def unmet(result: Json, recipes: Json) -> list[str]:
    """The metrics that `result` does not have from these recipes."""

    def is_met(stored: Json, recipe: Json) -> bool:
        same = all(stored.get(key) == recipe[key] for key in ("version", "settings", "scoring"))
        return same and set(recipe["representations"]) <= set(stored["representations"])

    stored = result.get("metrics", {})
    return [name for name, recipe in recipes.items() if not is_met(stored.get(name, {}), recipe)]
