"""`AUDIT_ALL=1 pytest tests/audit/test_good_logs.py` audits every scenario, which takes minutes."""

import os
from pathlib import Path

import pytest
from schedlog.projections.audit.catalog import queries
from support.auditing import SCENARIOS, audit, faults

EVERY_SCENARIO = [str(path.relative_to(SCENARIOS).with_suffix("")) for path in sorted(SCENARIOS.rglob("*.txt"))]


@pytest.mark.parametrize(
    "name", EVERY_SCENARIO if os.environ.get("AUDIT_ALL") else ["incidents/node-shrinks-below-its-gpus"]
)
def test_a_scenario_has_no_fault(good_log, name):
    assert faults(audit(good_log(name))) == []


def test_the_manual_lists_every_check():
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text(encoding="utf-8")
    assert [name for name in queries("checks") if f"| `{name}` |" not in manual] == []
