"""What YuniKorn core be3bb487 did on the shapes of shapes.py: in memory, on two shared cores, best of 6 or more."""

from dataclasses import dataclass

OWN_BENCHMARK_RATE = 4_250  # BenchmarkScheduling gave 4,100 to 4,400 a second on that machine.

RATES = {
    "upstream-500": 4_060,
    "upstream-1000": 4_150,
    "upstream-2000": 3_880,
    "upstream-5000": 3_960,
    "many-apps": 9_340,
    "binpack": 3_110,
    "gangs": 15_900,
    "backlog": 4_360,
    "backlog-small": 1_510,
}
TRICKLE_P50_MS = 0.032


@dataclass(frozen=True)
class Peer:
    """The recorded figures, scaled by what BenchmarkScheduling does on this machine if that is known."""

    rate_here: float | None

    @property
    def factor(self):
        return self.rate_here / OWN_BENCHMARK_RATE if self.rate_here else 1

    def rate(self, shape):
        return RATES[shape] * self.factor

    @property
    def trickle_p50_ms(self):
        return TRICKLE_P50_MS / self.factor

    def __str__(self):
        if not self.rate_here:
            return "YuniKorn's figures are as recorded, not scaled to this machine; --peer-rate scales them."
        return (
            f"All of YuniKorn's figures are scaled: rates times {self.factor:.2f}, and the latency divided by it. "
            f"Its BenchmarkScheduling does {self.rate_here:,.0f} a second here, "
            f"and did {OWN_BENCHMARK_RATE:,} when they were recorded."
        )
