"""Small jobs for the harness, which imports nothing large itself.

`decode LOG` reads a directory log with fastavro alone; `grow LOG N` appends N events, for a cache to catch up on;
`queries` names the views and the audit's checks.
"""

import json
import sys
from pathlib import Path


def decode(log):
    import fastavro

    count = 0
    for segment in sorted(Path(log).glob("*.avro")):
        with segment.open("rb") as file:
            count += sum(1 for _ in fastavro.reader(file))
    print(count)


def grow(log, count):
    from schedlog.journal import open_store
    from schedlog.scheduler.driver.virtual import open_virtual
    from schedlog.schemas.events import AppRemoved, AppSubmitted, AskSubmitted

    with open_store(log) as store, open_virtual(store) as writer:
        target = writer.state.seq + int(count)
        while writer.state.seq < target:
            app = f"more-{writer.state.seq}"
            asks = [AskSubmitted(app, f"{app}-{ask}", {"vcore": 1000}) for ask in range(10)]
            writer.play(writer.state.time + 1000, [AppSubmitted(app, "ann", "root.default"), *asks])
            writer.play(writer.state.time + 1000, [AppRemoved(app)])


def queries():
    from schedlog.projections.audit import catalog
    from schedlog.projections.database import VIEWS

    print(json.dumps({"views": list(VIEWS), "checks": list(catalog.queries("checks"))}))


if __name__ == "__main__":
    {"decode": decode, "grow": grow, "queries": queries}[sys.argv[1]](*sys.argv[2:])
