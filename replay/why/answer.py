"""What `why` answers. Amounts in `facts` are in the units of queues.yaml, and times in ISO form."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Topic: TypeAlias = Literal[
    "began",
    "reversed",
    "lost-room",
    "obstacle",
    "holders",
    "deadlock",
    "starvation",
    "policy",
    "plan",
    "preemption",
    "ahead",
    "gang",
    "timer",
    "node",
    "wait",
    "leaving",
    "end",
    "remedy",
    "source",
]


@dataclass(slots=True)
class Statement:
    """One sentence, the lines that detail it, and the same as data."""

    topic: Topic
    text: str
    details: list[str] = field(default_factory=list[str])
    facts: dict[str, Any] = field(default_factory=dict[str, Any])


@dataclass(slots=True)
class Account:
    """The latest use of one name. `status` is pending, swapping, placed, idle, ended or rejected.

    An application has one account in `asks` for each sort of ask; `alike` has the other keys of that sort.
    """

    kind: Literal["application", "ask", "foreign"]
    name: str
    status: str
    summary: str
    statements: list[Statement] = field(default_factory=list[Statement])
    asks: list["Account"] = field(default_factory=list["Account"])
    alike: list[str] = field(default_factory=list[str])


@dataclass(slots=True)
class Explanation:
    """As things stood at `time`, after event `seq`. A name that is an application and a key has two accounts.

    `no_writer` says that the present was asked about, of a log on the wall clock that nobody serves. `notes` say
    what the answer could not draw on: events that were lost, that are before the log's start, or that are very old.
    """

    name: str
    seq: int
    time: str
    accounts: list[Account]
    no_writer: bool = False
    notes: list[str] = field(default_factory=list[str])
