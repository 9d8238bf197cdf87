"""Every total worked out again from the live asks, with plain dicts, and the invariants that tie them together."""

from .literal_constraints import clash, meets


class Amounts(dict):
    def __missing__(self, name):
        return 0

    def __add__(self, other):
        result = Amounts(self)
        for name, amount in other.items():
            result[name] = result.get(name, 0) + amount
            if not result[name]:
                del result[name]
        return result

    def __sub__(self, other):
        return self + {name: -amount for name, amount in other.items()}

    def covers(self, size):
        return not [name for name, amount in size.items() if self.get(name, 0) < amount]


def total(asks):
    amounts = Amounts()
    for ask in asks:
        for name, amount in ask.size.amounts.items():
            amounts[name] = amounts.get(name, 0) + amount
    return amounts


def is_under(ask_or_app, queue):
    return queue in getattr(ask_or_app, "app", ask_or_app).queue.lineage


def _by_queue(state, asks):
    under = {queue: [] for queue in state.queues.values()}
    for ask in asks:
        for queue in ask.app.queue.lineage:
            under[queue].append(ask)
    return {queue: total(members) for queue, members in under.items()}


class Recount:
    """Totals of a state, from nothing but what each ask, node and queue says of itself."""

    def __init__(self, state):
        self.state = state
        self.had_barrier = ()  # The applications that were submitted with one, which the referee fills in.
        self.had_plan = ()  # And those whose gang has had a plan.
        asks = list(state.asks.values())
        self.running = [ask for ask in asks if ask.state == "allocated"]
        self.pending = [ask for ask in asks if ask.state == "pending"]
        self.holds = [ask for ask in asks if ask.state == "replacing" and ask.node is not ask.partner.node]
        self.on_node = {node: [] for node in state.nodes.values()}
        for ask in self.running + self.holds:
            self.on_node[ask.node].append(ask)
        self.capacity, self.free = {}, {}
        for node, held in self.on_node.items():
            used = sum((Amounts(size.amounts) for size in node.foreign.values()), total(held))
            self.capacity[node] = Amounts(node.declared.amounts) if node.state == "active" else used
            self.free[node] = self.capacity[node] - used
        self.cluster = sum(self.capacity.values(), Amounts())
        victims = [ask for ask in self.running if ask.release_requested == "PREEMPTED_BY_SCHEDULER"]
        waiting = [ask for ask in self.pending if ask.victims is not None]
        self.usage, self.wanted, self.preempting, self.waiting = (
            _by_queue(state, group) for group in (self.running, self.pending, victims, waiting)
        )
        self.held = _by_queue(state, [ask for ask in self.pending if ask.held is not None])
        self._reserving = [ask for ask in self.pending if ask.reservation]
        self.allowances = {app: list(self._allowances(app)) for app in state.apps.values()}

    def holders(self, node):
        return [ask for ask in self._reserving if ask.reservation is node]

    def in_the_way(self, node, ask):
        """Whatever has a port that the ask wants: asks that run, swap or wait for victims there, and foreign keys."""
        if not (ports := ask.constraints.ports):
            return []
        asks = [
            other for other in self.state.asks.values() if other is not ask and clash(ports, other.constraints.ports)
        ]
        here = [
            other for other in asks if other.node is node or (other.reservation is node and other.victims is not None)
        ]
        return here + [key for key in node.foreign if clash(ports, node.foreign_ports.get(key, ()))]

    def may_wait_for_ports(self, node, ask):
        def goes(other):
            evictable = other.state == "allocated" and not other.required_node and other.priority <= ask.priority
            return other.state == "pending" or other.release_requested or (ask.required_node and evictable)

        return all(not isinstance(other, str) and goes(other) for other in self.in_the_way(node, ask))

    def slots(self, queue):
        return sum(app.has_slot for app in self.state.apps.values() if is_under(app, queue))

    def _allowances(self, app):
        """For each limit on the application: a key, the limit, its usage and its running applications."""
        for queue in app.queue.lineage:
            user_limit = queue.user_limits.get(app.user) or queue.user_limits.get("*")
            for whose, limit in (("user", user_limit), ("charged_group", queue.group_limits.get(app.charged_group))):
                if limit:
                    name = getattr(app, whose)
                    apps = [a for a in self.state.apps.values() if is_under(a, queue) and getattr(a, whose) == name]
                    used = total(ask for ask in self.running if ask.app in apps)
                    yield (queue, whose, name), limit, used, sum(other.has_user_slot for other in apps)


def check_books(books):
    """At the end of a cycle."""
    state, unpack = books.state, books.state.layout.unpack
    assert unpack(state.capacity) == books.cluster
    assert unpack(state.total_asked) == total(state.asks.values())
    for node, held in books.on_node.items():
        assert set(node.asks) == set(held) and unpack(node.allocated) == total(held), node
        assert unpack(node.capacity) == books.capacity[node] and unpack(node.free) == books.free[node], node
        holders = books.holders(node)
        assert set(node.reservations) == set(holders), node
        is_one_gang = all(ask.app is holders[0].app and ask.app.gang_total for ask in holders)
        is_one_gang = is_one_gang and all(ask.reserved_at == holders[0].reserved_at for ask in holders)
        assert len(holders) < 2 or is_one_gang or all(ask.required_node == node.name for ask in holders), node
        for ask in holders:
            assert books.capacity[node].covers(ask.size.amounts), ask
            assert meets(node, ask.constraints) and ask.required_node in (None, node.name), ask
            assert node.schedulable or ask.required_node, ask
            assert books.may_wait_for_ports(node, ask), ask
        assert set(node.port_holders) == {a for a in state.asks.values() if a.node is node and a.constraints.ports}, (
            node
        )
        assert node.state == "active" or (node.state == "decommissioning" and held and not holders), node
    for queue in state.queues.values():
        assert unpack(queue.allocated) == books.usage[queue] and unpack(queue.pending) == books.wanted[queue], queue
        assert unpack(queue.preempting) == books.preempting[queue] and unpack(queue.held) == books.held[queue], queue
        assert unpack(queue.waiting) == books.waiting[queue] and queue.slots_taken == books.slots(queue), queue
        assert not (queue.settings.dynamic or queue.settings.draining) or queue.apps or queue.children, queue
        assert [member.path for member in queue.lineage[1:2]] == queue.path.rsplit(".", 1)[:-1], queue
        assert not (queue.children if queue.settings.leaf else queue.apps), queue
        assert queue.settings.draining or not (queue.parent and queue.parent.settings.draining), queue
    for app in state.apps.values():
        _check_app(state, books, app)
    for ask in state.asks.values():
        assert ask.app is state.apps[ask.app.name] and (ask.node is None) == (ask.state == "pending"), ask
        assert ask.reservation is None or state.nodes[ask.reservation.name] is ask.reservation, ask
        assert ask.held is None or (ask.state == "pending" and not (ask.reservation or ask.demand_reported)), ask
        assert ask.victims is None or ask.reservation is not None, ask
        assert (ask.state == "replacing") == (ask.partner is not None and not ask.placeholder), ask
        assert ask.partner is None or (ask.partner.partner is ask and ask.partner.key in state.asks), ask
    for (kind, name), timer in state.timers.items():
        assert timer.deadline > state.time, (kind, name)
        assert name in {"decommission": state.nodes, "quota": state.queues}.get(kind, state.apps), (kind, name)


def _check_app(state, books, app):
    unpack = state.layout.unpack
    real, held = ([ask for ask in books.running if ask.app is app and ask.placeholder == side] for side in (0, 1))
    assert unpack(app.allocated) == total(real) and unpack(app.placeholders) == total(held), app
    assert unpack(app.pending) == total(ask for ask in books.pending if ask.app is app), app
    assert app.held_asks == sum(ask.held is not None for ask in app.asks), app
    expected = [allowance[2:] for allowance in books.allowances[app]]
    assert [(unpack(meter.allocated), meter.running_apps) for meter in app.trackers] == expected, app
    assert bool(real or held) <= app.has_user_slot <= bool(app.asks), app
    assert app.has_slot or app.state != "Running", app
    assert not app.has_slot or app.state not in ("New", "Completing"), app
    assert not real or app.state in ("Running", "Resuming"), app
    assert held or app.state not in ("Resuming", "Failing"), app
    assert app.asks or app.state != "Running", app
    assert len(held) == len(app.asks) or app.state not in ("Completing", "Failing"), app
    timed = ("placeholder", app.name) in state.timers
    assert any(not ask.release_requested for ask in held) <= timed, app
    assert held or not timed or app.name in books.had_barrier or app.name in books.had_plan, app
    assert held or (("completing", app.name) in state.timers) == (app.state == "Completing"), app
    for group in app.task_groups.values():
        placeholders = [ask for ask in app.asks if ask.placeholder and ask.task_group is group]
        assert group.open == len(placeholders), app
        assert set(group.free) == {ask for ask in placeholders if ask.node and not ask.release_requested}, app
