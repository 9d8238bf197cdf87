"""Writes the recommended sacct export of a busy cluster, the same on every run.

slurm_history.py FILE JOBS_A_MONTH FIRST_MONTH LAST_MONTH

The export is made as the last month ends, so some jobs still wait or run, and the next export has them again.
"""

import random
import sys
import time
from pathlib import Path

from foreign import START_S

MONTH_S, NODES = 30 * 86_400, 500
HEADER = (
    "JobID|User|Group|Account|Partition|QOS|State|Submit|Eligible|Start|End|ElapsedRaw|Suspended|TimelimitRaw|"
    "NNodes|NCPUS|ReqMem|ReqTRES|AllocTRES|NodeList|JobName"
)
ENDINGS = ("COMPLETED",) * 17 + ("FAILED", "TIMEOUT", "CANCELLED by 1000")


def _stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(START_S + seconds))


def _rows(month, jobs, since, now):
    """A tenth of the jobs have 2 to 8 nodes, a tenth have GPUs, and one in 200 is suspended for a while."""
    draw = random.Random(month)
    for index in range(jobs):
        submit = month * MONTH_S + index * MONTH_S // jobs
        eligible = submit + (draw.randrange(3_600) if draw.random() < 0.05 else 0)
        start = eligible + int(draw.expovariate(1 / 600))
        elapsed = 1 + min(int(draw.lognormvariate(7, 1.5)), 86_000)
        suspended = draw.randrange(1, 3_000) if draw.random() < 0.005 else 0
        nodes = draw.choice((2, 2, 2, 4, 4, 8)) if draw.random() < 0.1 else 1
        first, user, state = draw.randrange(NODES - nodes), draw.randrange(300), draw.choice(ENDINGS)
        cpus, gpus = nodes * draw.choice((1, 1, 2, 4, 8, 16)), nodes * (draw.random() < 0.1)
        memory = f"{cpus * draw.choice((1, 2, 4))}G"
        end = start + elapsed + suspended
        if end < since:
            continue
        asked = granted = f"billing={cpus},cpu={cpus},{f'gres/gpu={gpus},' if gpus else ''}mem={memory},node={nodes}"
        hosts = f"n{first:03}" if nodes == 1 else f"n[{first:03}-{first + nodes - 1:03}]"
        if start > now:
            state, elapsed, suspended, granted, hosts = "PENDING", 0, 0, "", "None assigned"
        elif end > now:
            state, suspended = "RUNNING", max(0, now - start - elapsed)
            elapsed = now - start - suspended
        moments = "|".join(_stamp(at) if at <= now else "Unknown" for at in (submit, eligible, start, end))
        yield (
            f"{month * jobs + index + 1}|u{user}|g{user % 40}|p{user % 60}|{'gpu' if gpus else 'cpu'}|normal|{state}|"
            f"{moments}|{elapsed}|00:{suspended // 60:02}:{suspended % 60:02}|1440|{nodes}|{cpus}|{memory}|{asked}|"
            f"{granted}|{hosts}|run-{index % 5_000}\n"
        )


def write_export(path, jobs, first, last):
    with path.open("w") as file:
        print(HEADER, file=file)
        for month in range(max(1, first - 1), last + 1):
            file.writelines(_rows(month, jobs, first * MONTH_S, (last + 1) * MONTH_S))


if __name__ == "__main__":
    write_export(Path(sys.argv[1]), *map(int, sys.argv[2:]))
