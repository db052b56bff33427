"""Everything that a run can name or set, for `bench list`."""

from typing import Any

from bench import registry
from bench.runner.spec import HARNESS_SETTINGS
from bench.text.named import NAMED_TABLES, NAMED_VECTORS


def offer() -> dict[str, list[dict[str, Any]]]:
    def named(table: dict[str, str]) -> list[dict[str, Any]]:
        return [{"name": name, "summary": summary} for name, summary in table.items()]

    catalogue = registry.catalogue()
    models = [model for model in catalogue["model"] if not model["broken"]]
    for plugin in (*catalogue["dataset"], *catalogue["defense"], *catalogue["attack"]):
        if not plugin["broken"]:
            plugin["models"] = [m["name"] for m in models if {*plugin["needs"]} <= {*m["offers"]}]
    return {
        **{f"{kind}s": plugins for kind, plugins in catalogue.items()},
        "synonyms": named(NAMED_TABLES),
        "vectors": named(NAMED_VECTORS),
        "settings": [
            {"name": section, "summary": settings.__doc__, "settings": settings.manual()}
            for section, settings in HARNESS_SETTINGS.items()
        ],
    }
