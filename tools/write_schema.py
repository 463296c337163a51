"""Regenerate the published JSON Schema from the message's types."""

import json
from pathlib import Path

from heatcast.core.message import json_schema

if __name__ == "__main__":
    path = Path(__file__).parents[1] / "docs" / "forecast.schema.json"
    path.write_text(json.dumps(json_schema(), indent=2) + "\n")
