"""Generate the config's JSON schema and the tables of docs/config.md from the Pydantic models.

With --check, write nothing and fail if either file is out of date.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from altruism.config import datasets, settings
from altruism.config.validation import LIMITS, describe_allowed_values
from altruism.parameters import PARAMETER_NAMES, Parameters

ROOT = Path(__file__).parents[1]


def iter_key_rows(model: type[BaseModel]) -> Iterator[str]:
    """A row for each key of `model`. A section's table omits the model's parameters."""
    schema = model.model_json_schema()
    yield "| Key | Default | Allowed | Meaning |\n| --- | --- | --- | --- |"
    repeats_parameters = model is not Parameters and set(PARAMETER_NAMES) <= set(model.model_fields)
    for key, node in schema["properties"].items():
        if not (repeats_parameters and key in PARAMETER_NAMES):
            field = model.model_fields[key]
            default = "" if field.default in (None, {}, [], "") else f"`{field.default}`"
            default = "required" if field.is_required() else default
            values = describe_allowed_values(node, schema)
            yield f"| `{key}` | {default} | {values} | {field.description} |"


def format_table(name: str) -> str:
    """The table for the marker `<!-- generated: NAME -->`."""
    if name == "Limits":
        rows = [f"| {limit:,} | {unit} |" for limit, unit in LIMITS.values()]
        return "\n".join(["| Limit | Quantity |", "| ---: | --- |", *rows])
    models = {"Parameters": Parameters, **vars(datasets), **vars(settings)}
    return "\n".join(iter_key_rows(models[name]))


def main() -> None:
    page_path, schema_path = ROOT / "docs/config.md", ROOT / "workflow/config.schema.json"
    expected_texts = {
        page_path: re.sub(
            r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
            lambda match: f"{match[1]}{format_table(match[2])}\n{match[3]}",
            page_path.read_text(encoding="utf-8"),
            flags=re.DOTALL,
        ),
        schema_path: json.dumps(settings.Settings.model_json_schema(), indent=1) + "\n",
    }
    for path, text in expected_texts.items():
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date. Run `make reference`.")


if __name__ == "__main__":
    main()
