"""Turns a state into plain Avro records and back, for checkpoints.

The records and their schema follow from the annotations in `state.py`, so a new field cannot be left out. It changes
the schema, which takes a new format, since a released one never changes. A test fails until that is published:

    python -m schedlog.scheduler.history.checkpoints > schemas/checkpoint-N.avsc

An entity names another by its row among the records of that kind, and an event by its seq.
"""

# The conversions are chosen at run time, so the type checker cannot know what they take.
# pyright: reportUnknownLambdaType=false, reportUnknownMemberType=false
# pyright: reportUnknownArgumentType=false, reportUnknownVariableType=false
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import signature
from operator import attrgetter, eq, is_
from types import NoneType, UnionType
from typing import Any, Final, NamedTuple, Union, get_args, get_origin, get_type_hints

from ...schemas.events import Event
from .apply import accounting
from .state import App, Ask, Entity, Node, Packed, Plan, Queue, State, TaskGroup
from .vectors import ResourceLayout, Vector

Record = tuple[str, dict[str, Any]]  # The name of its kind, and its fields.

_KINDS: Final[tuple[type[Entity], ...]] = (State, Node, Queue, App, TaskGroup, Ask, Plan)
# `_derive` works these out again. The capacities are left out because they may not fit 64 bits. The state's two flags
# are false at every commit, as they are in a new state.
_DERIVED: Final[dict[type[Entity], tuple[str, ...]]] = {
    State: ("capacity", "capacity_mask", "config_uncommitted", "policy_uncommitted"),
    Node: ("capacity", "free"),
    Queue: ("held", "trackers", "lineage", "capped", "app_limited", "guarantors"),
    App: ("trackers",),
}
_PLAIN: Final[dict[type, str]] = {str: "string", int: "long", bool: "boolean", float: "double"}
_AMOUNTS: Final = {"type": "map", "values": "long"}


def _same(value: Any) -> Any:
    return value


class _Form(NamedTuple):
    """How values of one type are stored: their Avro type, and the conversions to and from it."""

    avro: Any
    store: Callable[[Any], Any] = _same
    load: Callable[[Any], Any] = _same


class _Forms:
    """Finds the form of each annotation. Its conversions look up the tables here, which the caller fills."""

    def __init__(self, layout: ResourceLayout, events: Mapping[int, Event]) -> None:
        self.entities: dict[type[Entity], list[Any]] = {kind: [] for kind in _KINDS}
        self.rows: dict[Entity, int] = {}
        self._layout, self._events = layout, events
        self._defined: set[str] = set()  # Avro spells out a named type only where it first occurs.

    def of_fields(self, owner: Any) -> dict[str, _Form]:
        hints, derived = get_type_hints(owner, include_extras=True), _DERIVED.get(owner, ())
        stored = (name for name in owner.__match_args__ if name not in derived)
        return {name: self._of(hints[name], f"{owner.__name__}_{name}") for name in stored}

    def _of(self, hint: Any, place: str) -> _Form:
        """`place` says where the annotation stands, and names a record that has no name of its own."""
        layout = self._layout
        if hint == Packed:
            return _Form(_AMOUNTS, layout.unpack, lambda amounts: layout.vector(amounts).packed)
        if origin := get_origin(hint):
            return self._of_generic(origin, get_args(hint), place)
        if hint in _PLAIN:
            return _Form(_PLAIN[hint])
        if hint is Vector:
            return _reusing(_Form(_AMOUNTS, lambda vector: vector.amounts, layout.vector))
        if hint is ResourceLayout:
            return _Form({"type": "array", "items": "string"}, _lane_order, lambda _: layout)
        if hint in _KINDS:
            return _Form("long", self.rows.__getitem__, self.entities[hint].__getitem__)
        if issubclass(hint, Event):
            return _Form("long", lambda event: event.seq, self._events.__getitem__)
        if hasattr(hint, "_fields"):
            return _reusing(self._of_record(hint.__name__, self.of_fields(hint), hint._make))
        raise TypeError(f"A checkpoint cannot store {place}, whose type is {hint}.")

    def _of_generic(self, origin: Any, arguments: tuple[Any, ...], place: str) -> _Form:
        if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
            avro, store, load = self._of(arguments[0], place)
            return _Form(["null", avro], _unless_none(store), _unless_none(load))
        if origin is list or arguments[1:] == (...,):
            return _array(self._of(arguments[0], place), list if origin is list else tuple)
        if origin is tuple and len(arguments) == 2:
            names = ("first", "second")
            forms = {name: self._of(hint, f"{place}_{name}") for name, hint in zip(names, arguments, strict=True)}
            return self._of_record(place, forms, tuple)
        if origin not in (dict, OrderedDict):
            raise TypeError(f"A checkpoint cannot store {place}, which is a {origin}.")
        key, value = arguments
        if value in (None, NoneType):
            return _array(self._of(key, place), dict[Any, None].fromkeys)
        if key is value is str:  # Labels come in the sender's order, which means nothing.
            return _Form({"type": "map", "values": "string"}, lambda labels: dict(sorted(labels.items())))
        avro, store, load = _array(self._of(tuple[key, value], place), origin)  # An Avro map has no order.
        return _Form(avro, lambda mapping: store(mapping.items()), load)

    def _of_record(self, name: str, forms: dict[str, _Form], make: Callable[[Iterable[Any]], Any]) -> _Form:
        avro = name if name in self._defined else _record_type(name, forms)
        self._defined.add(name)
        stores, loads = [(key, form.store) for key, form in forms.items()], {k: f.load for k, f in forms.items()}
        return _Form(
            avro,
            lambda values: {key: store(value) for (key, store), value in zip(stores, values, strict=True)},
            lambda record: make([loads[key](value) for key, value in record.items()]),
        )


def _unless_none(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return convert if convert is _same else lambda value: None if value is None else convert(value)


def _reusing(form: _Form) -> _Form:
    """Converts a value that never changes only if it differs from the one before. Neighbours are mostly alike."""

    def reusing(convert: Callable[[Any], Any], is_same: Callable[[Any, Any], bool]) -> Callable[[Any], Any]:
        last = result = object()

        def converted(value: Any) -> Any:
            nonlocal last, result
            if not is_same(value, last):
                last, result = value, convert(value)
            return result

        return converted

    return _Form(form.avro, reusing(form.store, is_), reusing(form.load, eq))


def _array(item: _Form, collect: Callable[[Iterable[Any]], Any]) -> _Form:
    return _Form(
        {"type": "array", "items": item.avro},
        lambda values: list(map(item.store, values)),
        lambda values: collect(map(item.load, values)),
    )


def _lane_order(layout: ResourceLayout) -> list[str]:
    return sorted(layout.shifts, key=layout.shifts.__getitem__)


def _record_type(name: str, forms: dict[str, _Form]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": f.avro} for key, f in forms.items()]}


def record_types() -> list[dict[str, Any]]:
    """Returns the Avro type of each kind of record."""
    forms = _Forms(ResourceLayout(), {})
    return [_record_type(kind.__name__, forms.of_fields(kind)) for kind in _KINDS]


def records_of(state: State) -> Iterator[Record]:
    """Yields the records of a state that stands at a commit."""
    forms = _Forms(state.layout, {})
    groups = [group for app in state.apps.values() for group in app.task_groups.values()]
    asks, plans = state.asks.values(), state.plans.values()
    members = ([state], state.nodes.values(), state.queues.values(), state.apps.values(), groups, asks, plans)
    for entities in members:
        forms.rows.update(zip(entities, range(len(entities)), strict=True))
    for kind, entities in zip(_KINDS, members, strict=True):
        fields = forms.of_fields(kind)
        converted = [(name, form.store) for name, form in fields.items() if form.store is not _same]
        values = attrgetter(*fields)
        for entity in entities:
            record = dict(zip(fields, values(entity), strict=True))
            for name, store in converted:
                record[name] = store(record[name])
            yield kind.__name__, record


def state_of(records: list[Record], events: Mapping[int, Event]) -> State:
    """Rebuilds a state. `events` has, by seq, at least those that the records name.

    A field that the records lack keeps its default, so that a checkpoint from before the field still opens.
    """
    layout = ResourceLayout()
    for name in records[0][1]["layout"]:
        layout.vector({name: 0})
    forms = _Forms(layout, events)
    of_kind = {kind: [record for name, record in records if name == kind.__name__] for kind in _KINDS}
    for kind, own in of_kind.items():  # They refer to each other in circles, so all exist before any is filled in.
        blanks: list[Any] = [None] * sum(each.default is each.empty for each in signature(kind).parameters.values())
        forms.entities[kind] += (kind(*blanks) for _ in own)
    for kind, own in of_kind.items():
        fields, names = forms.of_fields(kind), list(own[0] if own else ())
        loads = [None if fields[name].load is _same else fields[name].load for name in names]
        for entity, record in zip(forms.entities[kind], own, strict=True):
            for name, load, value in zip(names, loads, record.values(), strict=True):
                setattr(entity, name, value if load is None or value is None else load(value))
    (state,) = forms.entities[State]
    _derive(state)
    return state


def _derive(state: State) -> None:
    for node in state.nodes.values():
        accounting.size_node(state, node)
    for queue in state.queues.values():  # A parent was made before its children.
        accounting.trace_lineage(queue)
    for app in state.apps.values():
        accounting.attach_trackers(app)
    for ask in state.asks.values():
        if ask.held is not None:
            accounting.charge_held(ask, ask.size.packed)
