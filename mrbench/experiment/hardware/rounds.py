"""Takes turns among hosts that share a part, within a budget, and retests those that look slow."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import median_high

#: A host's rates, by their kind and then by the part, such as a CPU. Only one kind's compare.
Rates = dict[tuple[str, int], float]
#: Measures these hosts at once for about so many seconds, leaving out any that fail.
Trial = Callable[[Sequence[str], float], dict[str, Rates]]

_MARGIN = 1.1  # on the share at which a host may be accused, for it to be retested
MOST_RETESTS = 6
_CONTROLLED_TRIES = (2, 3, 6)
_LEAST_CONTROLS = 2


@dataclass
class Rounds:
    """The best rates so far of one part of each host, such as its scratch disk."""

    trial: Trial
    #: Hosts with equal values share the part, so they take turns. They go in this order.
    shared: Mapping[str, Hashable]
    #: The share of the usual rate below which a host may be accused.
    slow: float
    #: The share below which it is retested once in any case.
    doubtful: float
    best: dict[str, Rates] = field(default_factory=dict)
    _tries: Counter[str] = field(default_factory=Counter)
    _successes: Counter[str] = field(default_factory=Counter)
    #: For a slow host, its worst rate as a share of a peer's that was taken just after its own.
    _controls: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    #: Each host's worst rate, as a share of the usual one of its kind.
    _shares: dict[str, float] = field(default_factory=dict)
    _seconds: float = 0.0  # of a trial

    def measure(self, seconds: float, shortest: float, longest: float) -> None:
        """Try each host once, in about so many seconds, or as many hosts as fit."""
        deadline = time.monotonic() + seconds
        rounds = self._rounds(list(self.shared))
        self._seconds = min(longest, max(shortest, 0.7 * seconds / max(1, len(rounds))))
        for hosts in rounds:
            self._try(hosts)
            if time.monotonic() + self._seconds > deadline:
                return

    def retest(self, deadline: float) -> bool:
        """Try the slowest suspects again, or else hosts that had no turn. Say whether any went."""
        due = self._suspects() or [host for host in self.shared if not self._tries[host]]
        if not due or not self._has_time(deadline):
            return False
        hosts = self._rounds(due)[0]
        self._try(hosts)
        if self._has_time(deadline):
            self._control([host for host in hosts if self._tries[host] in _CONTROLLED_TRIES])
        return True

    def confirmed(self) -> dict[str, Rates]:
        """Return the best rates, but for slow ones that may be noise.

        Those had no retest, or were not twice slow beside a peer that shares their part.
        """
        in_doubt = {host for host in self._slow() if self._successes[host] == 1}
        for host in self._healthy_peers():
            controls = self._controls[host]
            if len(controls) < _LEAST_CONTROLS or median_high(controls) >= self.slow:
                in_doubt.add(host)
        return {host: rates for host, rates in self.best.items() if host not in in_doubt}

    def _has_time(self, deadline: float) -> bool:
        return time.monotonic() + 2 * self._seconds <= deadline

    def _control(self, hosts: Sequence[str]) -> None:
        """Try a healthy peer of each host that is still slow, if one shares its part.

        Load on that part may have risen since the peers had their turns.
        """
        peers = {host: peer for host, peer in self._healthy_peers().items() if host in hosts}
        found = self.trial(list(peers.values()), self._seconds) if peers else {}
        for host, peer in peers.items():
            if peer in found:
                own, theirs = (min(rates.values()) for rates in (self.best[host], found[peer]))
                self._controls[host].append(own / theirs)

    def _healthy_peers(self) -> dict[str, str]:
        """Return, for each slow host that shares its part with a healthy one, such a peer."""
        slow = self._slow()
        healthy = {self.shared[host]: host for host in self.best if host not in slow}
        return {host: healthy[self.shared[host]] for host in slow if self.shared[host] in healthy}

    def _slow(self) -> set[str]:
        return {host for host, share in self._shares.items() if share < _MARGIN * self.slow}

    def _suspects(self) -> list[str]:
        """Return the hosts that are due a retest: the least tried first, and then the slowest."""
        shares = self._shares
        due = {host for host in self._slow() if self._tries[host] <= MOST_RETESTS}
        due |= {host for host in shares if shares[host] < self.doubtful and self._tries[host] == 1}
        return sorted(due, key=lambda host: (self._tries[host], shares[host], host))

    def _try(self, hosts: Sequence[str]) -> None:
        self._tries.update(hosts)
        for host, rates in self.trial(hosts, self._seconds).items():
            self._successes[host] += 1
            before = self.best.get(host, rates)
            self.best[host] = {key: max(rate, before[key]) for key, rate in rates.items()}
        self._shares = _worst_shares(self.best)

    def _rounds(self, hosts: Sequence[str]) -> list[list[str]]:
        queues = defaultdict(list)
        for host in hosts:
            queues[self.shared[host]].append(host)
        return [list(filter(None, each)) for each in zip_longest(*queues.values())]


def _worst_shares(by_host: Mapping[str, Rates]) -> dict[str, float]:
    by_kind = defaultdict(list)
    for rates in by_host.values():
        for (kind, _), rate in rates.items():
            by_kind[kind].append(rate)
    usual = {kind: _median_of_the_others(rates) for kind, rates in by_kind.items()}
    return {
        host: min(rate / usual[kind] for (kind, _), rate in rates.items())
        for host, rates in by_host.items()
    }


def _median_of_the_others(rates: list[float]) -> float:
    """Return the median without the slowest, so that of two rates it is the better."""
    return sorted(rates)[min(len(rates) - 1, (len(rates) + 1) // 2)]
