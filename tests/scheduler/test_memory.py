"""What has ended leaves the engine's memory, also where a cache that saw it is never asked again."""

import gc
from collections import Counter
from types import FunctionType, ModuleType

from schedlog.scheduler.core.engine import Engine
from schedlog.schemas import events as ev


def held_by(engine):
    """How many objects of each type can be reached from it."""
    seen, reached = {id(engine)}, [engine]
    for holder in reached:
        for each in gc.get_referents(holder):
            if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
                seen.add(id(each))
                reached.append(each)
    return Counter(type(each).__name__ for each in reached)


def test_nodes_that_come_and_go_are_not_kept_for_a_selector_that_was_used_once():
    engine, core, zone = Engine(), {"vcore": 1000}, {"zone": "a"}
    ask = ev.AskSubmitted("a", "k", core, node_selector={"zone": ["a"]})
    engine.cycle(0, [ev.NodeAdded("n0", core, zone), ev.AppSubmitted("a", "ann"), ask])
    for number in range(1, 500):
        engine.cycle(number, [ev.NodeAdded(f"n{number}", core, zone), ev.NodeRemoved(f"n{number - 1}")])
    assert 1 <= held_by(engine)["Node"] <= 2

    ask = ev.AskSubmitted("a", "k", core, node_selector={"zone": ["a"]})
    assert [event.node for event in engine.cycle(500, [ask]) if event.type == "Allocated"] == ["n499"]
