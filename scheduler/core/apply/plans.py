"""Folds the choice of policy, and the plans that the backfill policy makes."""

from ....schemas import events as ev
from ..state import Plan, State


def policy_changed(state: State, event: ev.PolicyChanged) -> State:
    state.policy, state.policy_uncommitted = event.policy, True
    return state


def planned(state: State, event: ev.StartPlanned) -> Plan:
    """Makes a leaf's plan, or changes it. A plan that changes keeps its age."""
    app, ask = state.apps[event.app], None if event.key is None else state.asks[event.key]
    terms = state.layout.vector(event.resources), event.start, tuple(event.nodes or ())
    lacking = state.layout.vector(event.lacking or {}).packed
    if (plan := state.plans.get(app.queue)) is None:
        plan = state.plans[app.queue] = Plan(event.seq, app, ask, *terms, event.reason, event.time, lacking, event.time)
        return plan
    assert plan.is_for(app, ask), f"{app.queue} has a plan for another job"
    is_same = (plan.size.amounts, plan.start, plan.nodes) == (event.resources, *terms[1:])
    assert not is_same or (plan.changed_at, plan.lacking) != (event.time, lacking), f"{plan} is made twice"
    if plan.start is not None or lacking != plan.lacking:
        plan.lacking, plan.nearer_at = lacking, event.time
    plan.size, plan.start, plan.nodes = terms
    plan.reason, plan.changed_at = event.reason, event.time
    return plan


def dropped(state: State, event: ev.PlanDropped) -> Plan:
    plan = state.plans.pop(state.queues[event.queue])
    assert (plan.app.name, plan.ask and plan.ask.key) == (event.app, event.key), f"{plan} is for another job"
    if event.reason == "no-progress":
        (plan.ask or plan.app).plan_lapsed_at = event.time
    return plan
