from pathlib import Path
from typing import Any

from bench.cli.options import BOARD, JSON
from bench.cli.output import print_json
from bench.core.settings import as_typed


def listing(board: Path | None = BOARD, as_json: bool = JSON) -> None:
    """List the data sets, models, defenses, attacks, threats and adapters, with their settings."""
    from rich.padding import Padding
    from rich.text import Text

    from bench.reports.terminal import open_console, plain

    everything = _everything()
    if as_json:
        print_json(everything)
        return
    console = open_console()
    for kind, items in everything.items():
        console.print(plain(kind.capitalize(), "bold underline"))
        for item in items:
            broken = item.get("broken")
            summary = plain(f"BROKEN: {broken}", "red") if broken else plain(item["summary"])
            name = plain(item["name"], "bold")
            console.print(Padding.indent(Text.assemble(name, "  ", summary), 2))
            for fact in _particulars(item):
                console.print(Padding.indent(plain(fact), 6))
            for setting in item.get("settings", ()):
                assignment = plain(f"{item['name']}.{setting['name']}={_defaults(setting)}", "cyan")
                line = Text.assemble(assignment, "  ", plain(setting["description"], "dim"))
                console.print(Padding.indent(line, 6))
        console.print()


def _everything() -> dict[str, list[dict[str, Any]]]:
    """That a run can name or set."""
    from bench.core import registry
    from bench.spec.defaults import HARNESS_SETTINGS
    from bench.threats.text.named import NAMED_TABLES, NAMED_VECTORS

    listing = {f"{kind}s": plugins for kind, plugins in registry.catalogue().items()}
    for kind, table in {"synonyms": NAMED_TABLES, "vectors": NAMED_VECTORS}.items():
        listing[kind] = [{"name": name, "summary": summary} for name, summary in table.items()]
    listing["settings"] = [
        {"name": section, "summary": settings.__doc__, "settings": settings.manual()}
        for section, settings in HARNESS_SETTINGS.items()
    ]
    return listing


def _particulars(item: dict[str, Any]) -> list[str]:
    lines = [f"Fits: {', '.join(item['models'])}"] if "models" in item else []
    special = {f" on {name}": values for name, values in item.get("train_defaults_on", {}).items()}
    for where, defaults in {"": item.get("train_defaults"), **special}.items():
        if defaults:
            lines.append(f"Sets{where}: " + " ".join(f"train.{n}={v}" for n, v in defaults.items()))
    return lines


def _defaults(setting: dict[str, Any]) -> str:
    others = [f"{as_typed(v)} on {name}" for name, v in setting.get("dataset_defaults", {}).items()]
    others += [f"{as_typed(v)} with {name}" for name, v in setting.get("defaults_with", {}).items()]
    return as_typed(setting["default"]) + (f" ({', '.join(others)})" if others else "")
