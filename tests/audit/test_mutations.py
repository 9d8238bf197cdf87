"""`MUTATIONS=1000 pytest -s tests/audit/test_mutations.py` prints what the audit catches without a replay."""

import os
import random
from collections import Counter

from schedlog import api
from support.auditing import Forgery, audit
from support.mutation import books, mutate
from support.simulation.runner import play_seed

MUTATIONS = int(os.environ.get("MUTATIONS", 6))
MUTATIONS_A_LOG = 10


def test_verify_catches_every_mutation_and_the_audit_those_that_break_the_books(tmp_path):
    tally = Counter()
    for number in range(MUTATIONS):
        good = tmp_path / f"seed-{number // MUTATIONS_A_LOG}"
        if not good.exists():
            play_seed(number // MUTATIONS_A_LOG, good)
        log = Forgery(good, tmp_path)
        before = books(log.events)
        how, event = mutate(log, random.Random(number))
        breaks_books = books(log.events) != before
        with api.open_log(forged := log.write()) as opened:
            assert opened.verify().findings, (number, how, event)
        caught = not audit(forged).ok
        tally.update(caught=caught, breaking=breaks_books, breaking_caught=breaks_books and caught)
        if not caught:
            print(f"missed {number}: {how} {event.type}{', which breaks the books' if breaks_books else ''}")
    print(f"The audit caught {tally['caught']} of {MUTATIONS} mutations,", end=" ")
    print(f"and {tally['breaking_caught']} of the {tally['breaking']} that break the books.")
    assert tally["breaking_caught"] >= 0.95 * tally["breaking"] > 0
