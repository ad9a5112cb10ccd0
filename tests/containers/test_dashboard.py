"""The dashboard, as Grafana's own schema reads it. test_monitoring.py runs its queries."""

import itertools
import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from harness import REPOSITORY

TEXT = (REPOSITORY / "deploy/grafana/dashboards/ternd.json").read_text()


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(*path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return set().union(*(leaves(each, (*path, key)) for key, each in items))


def unknown_fields(text):
    """The schema's classes drop what they do not know."""
    register_default_plugins()
    kept = json.loads(JSONEncoder().encode(Dashboard.from_json(json.loads(text))))
    return leaves(json.loads(text)) - leaves(kept)


def test_grafanas_schema_knows_every_field():
    assert not unknown_fields(TEXT)
    for field in ("gridPos", "unit", "fillOpacity", "legendFormat", "includeAll"):
        assert unknown_fields(TEXT.replace(f'"{field}"', '"misspelt"')), field


def test_the_panels_fill_the_grid_and_do_not_overlap():
    panels = json.loads(TEXT)["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        (box["y"] + row, box["x"] + column)
        for box in (panel["gridPos"] for panel in panels)
        for row, column in itertools.product(range(box["h"]), range(box["w"]))
    ]
    assert sorted(cells) == [divmod(index, 24) for index in range(len(cells))]
