"""Puts into words each obstacle, and each reason why an ask does not preempt."""

from typing import Final

from ...common.wording import counted, duration, some
from ...scheduler.core import Ask, reasons
from ...schemas.constraint_words import label_test_in_words
from ...schemas.quantities import format_amount, format_resources
from .answer import Statement
from .words import Quota, deadline, exact_limit, facts_of, job_name

_PROTECTIONS: Final[dict[reasons.Protection, str]] = {
    "own-queue": "in its own queue",
    "outside-scope": "outside {scope}, beyond which a fence or a max lets it take nothing",
    "shared-guarantee": "in queues against which it has no unused guarantee of its own",
    "disabled": "in queues with preemption.policy disabled",
    "pinned-or-leaving": "tied to a required node, in a swap or already asked back",
    "at-guarantee": "needed to keep their queues at their guarantees",
    "outranks": "of a higher priority",
}
_NO_PREEMPTION: Final = {
    "under-way": "It has preempted already, and does not do so again while it waits for those victims.",
    "not-tried": "Not tried: evicting others is no cure for {quota}.",
    "switched-off": "Preemption is switched off for the partition.",
    "opted-out": "It was submitted with may_preempt false.",
    "no-guarantee": "Only a guarantee entitles an ask to evict, and {queue} has none that covers it.",
    "too-young": "It has victims, but must wait out preemption.delay, until {until}.",
    "fenced": "{queue} is a preemption fence, and an ask never evicts from its own queue.",
    "at-max": "It would take {queue} over its max, and an ask never evicts from its own queue.",
    "over-guarantee": "An ask may evict only within its queue's guarantee. "
    "{queue} is guaranteed {guaranteed}; with this ask it would use {after}.",
    "no-victims": "It may evict, but nothing{where} can be its victim.",
    "not-enough": "It could evict {victims}{where}, but that would not make enough room{anywhere}.",
    "would-delay": "It could make room by evicting, but reserving that node would delay a planned job.",
    "possible": "It can make room by evicting{where}, and has not had its turn to do so.",
}


def tell_obstacle(obstacle: reasons.Obstacle, ask: Ask, now: int) -> Statement:
    """Puts an obstacle into words."""
    details: list[str] = []
    match obstacle:
        case reasons.Held():
            text = f"It is held: {obstacle.reason.removesuffix('.')}."
        case reasons.AwaitsGang():
            text, details = _awaits_gang(obstacle)
        case reasons.AppHalted():
            text = f"Its gang timed out and is {obstacle.state}: it gets nothing until its placeholders are released."
            details = [f"not confirmed yet: {some(obstacle.unconfirmed)}"] if obstacle.unconfirmed else []
        case reasons.BackingOff():
            text = f"Its application found no node, and backs off until {deadline(obstacle.until, now)}."
        case reasons.TooManyApps():
            running, most = counted(obstacle.running, "application"), obstacle.max_apps
            text = f"{_holder(obstacle)} has {running} running or starting, and its maxapplications is {most:,}."
        case reasons.OverQuota():
            text, details = _over_quota(obstacle, ask)
        case reasons.AwaitsSwap():
            text = _awaits_swap(obstacle)
        case reasons.AwaitsVictims():
            victims = counted(len(obstacle.victims), "victim")
            text = (
                f"It waits on {obstacle.node} for the release of {victims} to be confirmed: {some(obstacle.victims)}."
            )
        case reasons.GangNotReady():
            text, details = _not_ready(obstacle)
        case reasons.GangDoesNotFit():
            room = f"{obstacle.fitting:,} of its {counted(obstacle.members, 'member')}"
            text = f"Its gang starts whole, and the nodes have room for {room}."
            details = [f"the first that is left out is {obstacle.first_left}"]
        case reasons.WouldDelay():
            text, details = _would_delay(obstacle, now)
        case reasons.Unreached():
            text = (
                f"It could start now, but backfill stops looking after {obstacle.depth:,} jobs that would delay a plan."
            )
        case _:
            assert isinstance(obstacle, reasons.NoNode)
            text, details = _no_node(obstacle, ask)
    return Statement("obstacle", text, details, {"kind": type(obstacle).__name__, "key": ask.key, **facts_of(obstacle)})


def _holder(obstacle: Quota) -> str:
    if obstacle.holder == "queue":
        return f"Queue {obstacle.queue}"
    return f"{obstacle.holder.capitalize()} {obstacle.name} in {obstacle.queue}"


def _over_quota(obstacle: reasons.OverQuota, ask: Ask) -> tuple[str, list[str]]:
    details: list[str] = []
    who = "it" if obstacle.wanted == ask.size.amounts else "its gang"
    for name in obstacle.short:
        amounts = (obstacle.used, obstacle.max, obstacle.kept, obstacle.wanted)
        used, cap, kept, wanted = (format_amount(name, each.get(name, 0)) for each in amounts)
        keeps = f", {kept} kept for asks that preempted" if obstacle.kept.get(name) else ""
        details.append(f"{name}: {used} of {cap} in use{keeps}, and {who} wants {wanted}")
    short = format_resources(obstacle.short)
    if obstacle.holder == "cluster":
        return f"The cluster as a whole is short of {short}.", details
    cap = "max" if obstacle.holder == "queue" else "limit"
    return f"{_holder(obstacle)} would go over its {cap} by {short}.", details


def _awaits_gang(barrier: reasons.AwaitsGang) -> tuple[str, list[str]]:
    text = f"Its gang has a barrier, so it waits until the placeholders have {format_resources(barrier.short)} more."
    if barrier.blocker is None:
        return text, ["no placeholder is pending: the rest of the gang has not been asked for"]
    pending = counted(barrier.pending_placeholders, "placeholder is", "placeholders are")
    return text, [f"{pending} pending, and the next is {barrier.blocker}"]


def _not_ready(gang: reasons.GangNotReady) -> tuple[str, list[str]]:
    noun = "placeholder" if gang.placeholders else "member"
    lacks = format_resources(gang.short)
    if gang.like and (count := gang.missing_members):
        lacks += f", which is {counted(count, f'more {noun}')} of {format_resources(gang.like)}"
    text = f"Its gang is not ready, and gets nothing until it is: with {counted(gang.members, noun)} it lacks {lacks}."
    return text, [f"held, and so not counted: {some(gang.held)}"] if gang.held else []


def _would_delay(plan: reasons.WouldDelay, now: int) -> tuple[str, list[str]]:
    job = f"{job_name(plan.planned_app, plan.planned_key)} in {plan.queue}"
    what = f"the quota of {plan.quota.name}" if plan.quota else "the room"
    if plan.start is None:
        text = f"It fits now, but {what} is held for {job}, whose plan has no known start."
        return text, ["no time limit is short enough, since that job may be able to start at any moment"]
    text = f"It fits now, but would delay {job}, which is planned to start at {deadline(plan.start, now)}."
    text += f" That job needs {what}." * bool(plan.quota)
    has = "it has no time limit" if plan.time_limit_ms is None else f"its time limit is {duration(plan.time_limit_ms)}"
    if plan.starts_with_ms is None:
        return text, [f"{has}, and none is short enough"]
    return text, [f"{has}; with one of {exact_limit(plan.starts_with_ms)} or less it would start now"]


def _awaits_swap(swap: reasons.AwaitsSwap) -> str:
    counts = f"{swap.free:,} free, {swap.pending_placeholders:,} pending, {len(swap.unconfirmed):,} asked back"
    text = f"It must replace a placeholder of task group {swap.task_group} ({counts})."
    if swap.free:
        turn = f"only {swap.blocker}, which is first, may move" if swap.blocker else "it needs another node"
        return f"{text} Unless a free one's node suits it, {turn}."
    if swap.blocker:
        return f"{text} The next one, {swap.blocker}, is itself pending."
    return f"{text} It can run once the release of {some(swap.unconfirmed)} is confirmed." if swap.unconfirmed else text


def _fault(cause: reasons.NodeCause, subject: str, ask: Ask) -> str:
    match cause:
        case "resource":
            return f"too full, with less than {format_amount(subject, ask.size.amounts[subject])} {subject} free"
        case "too-small":
            return f"too small, with less than {format_amount(subject, ask.size.amounts[subject])} {subject} in all"
        case "label":
            return f"no label {subject}={'|'.join(dict(ask.constraints.selector)[subject])}"
        case "terms":
            terms = ask.constraints.terms[int(subject)]
            words = ", or ".join(" and ".join(label_test_in_words(*test) for test in term) for term in terms)
            return f"failing the node term {words}" if terms else "failing a group of node terms that matches no node"
        case "taint":
            effects = f" (it tolerates the effect {some(ask.constraints.effects)})" if ask.constraints.effects else ""
            return f"the taint {subject}, which it does not tolerate{effects}"
        case "port":
            return f"the port {subject} is taken"
        case "reserved":
            return "reserved for another ask"
        case _:
            return cause


def _no_node(obstacle: reasons.NoNode, ask: Ask) -> tuple[str, list[str]]:
    closest, required = obstacle.closest, obstacle.required_node
    if closest is None:
        return f"It requires {required}, which is not in the cluster." if required else "The cluster has no nodes.", []
    faults = [f"short of {format_resources(closest.short)}"] if closest.short else []
    for fault in closest.faults:
        if fault.cause == "reserved":
            faults.append(f"reserved for {some(closest.reserved_for)}")
        elif fault.cause == "port":
            faults.append(f"{_fault(fault.cause, fault.subject, ask)} by {some(closest.port_holders)}")
        elif fault.cause == "terms" and closest.unmet_tests:
            faults.append(f"failing the test {', and '.join(label_test_in_words(*t) for t in closest.unmet_tests)}")
        elif fault.cause != "resource":
            faults.append(_fault(fault.cause, fault.subject, ask))
    if required:
        return f"It requires {required}, which cannot take it.", faults
    details = [f"{counted(each.nodes, 'node')}: {_fault(each.cause, each.subject, ask)}" for each in obstacle.failing]
    details.append(f"closest is {closest.node}: {'; '.join(faults)}")
    return f"No node can take it, of {obstacle.nodes:,} in the cluster.", details


def tell_no_preemption(why: reasons.NoPreemption, ask: Ask, now: int) -> Statement:
    details = [
        f"{counted(count, 'allocation')}: {_PROTECTIONS[protection].format(scope=why.queue)}"
        for protection, count in why.protected.items()
    ]
    guaranteed, used = why.guaranteed or {}, why.used or {}
    text = _NO_PREEMPTION[why.cause].format(
        queue=why.queue,
        quota=f"the quota in {why.queue}" if why.queue else "what holds it back",
        until=deadline(why.until or now, now),
        guaranteed=format_resources(guaranteed),
        after=format_resources({name: used.get(name, 0) + (why.wanted or {}).get(name, 0) for name in guaranteed}),
        victims=counted(why.evictable, "allocation"),
        where=f" on {ask.required_node}" if ask.required_node else "",
        anywhere="" if ask.required_node else " anywhere",
    )
    return Statement("preemption", text, details, facts_of(why))
