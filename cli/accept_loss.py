"""`schedlog accept-loss`."""

from .. import api
from .options import JsonOption, LogArgument
from .output import print_fields, print_json


def accept_loss(log: LogArgument, as_json: JsonOption = False) -> None:
    """Go on with a log that has lost its last events.

    No command uses such a log until it is restored or its loss is accepted. The log records the loss for good, and its
    audit and reports name it.
    """
    accepted = api.accept_loss(log)
    if as_json:
        print_json(accepted)
    else:
        print_fields(
            [
                ("lost events", f"{accepted.lost:,}"),
                ("lost requests", f"{accepted.lost_requests:,}"),
                ("lost head", accepted.lost_head),
                ("recorded as", f"#{accepted.seq}"),
                ("head", accepted.head),
            ]
        )
