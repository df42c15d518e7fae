"""How many trials a cluster can run, and how it is made to grow."""

import time
from collections import Counter

import ray

from parfocal.driver import Driver
from parfocal.errors import InputError
from parfocal.tune.autoscaler import Autoscaler

_FRESH_SECONDS = 1.0
_MOST_REQUESTS = 32


class Capacity:
    def __init__(self, driver: Driver) -> None:
        """Raises InputError if the driver's trials would wait for ever."""
        self._driver, self._cpus = driver, driver.history.space.cpus
        self._autoscaler = Autoscaler()
        self._read_nodes()
        if driver.history.space.gpus == "auto" and not driver.has_gpus:
            driver.has_gpus = self._autoscaler.can_start(self._resources(1))
            if driver.has_gpus:
                return
        gpus = driver.gpus()
        if not (self._fitting(gpus) or self._autoscaler.can_start(self._resources(gpus))):
            suited = [node for node in self._nodes if node.get("GPU", 0) >= gpus]
            name, wanted = ("CPU", self._cpus) if suited else ("GPU", gpus)
            most = max(node.get(name, 0) for node in suited or self._nodes)
            raise InputError(
                f"[resources] {name.lower()}s is {wanted:g}. No suitable node has more than "
                f"{most:g}, and no autoscaler of version 2 offers one. Lower it, or add a node."
            )

    def has_room(self, workers: Counter[float], working: int) -> bool:
        """Whether a new worker fits beside these, by GPU share, of which so many have a stint."""
        if fresh := time.monotonic() > self._read + _FRESH_SECONDS:
            self._read_nodes()
        gpus = self._driver.gpus()
        wanted = workers + Counter([gpus])
        room = sum(n / self._slots(size) for size, n in wanted.items()) < 1 + 1e-9
        if fresh and self._autoscaler.present:
            # Ray grants the newest request first, so ours would starve a worker that is to come.
            full = not room and working == workers.total()
            more = self._driver.backlog(min(self._slots(gpus) + 1, _MOST_REQUESTS)) if full else 0
            self._autoscaler.ask_for(self._resources(gpus), more)
        return room

    def close(self) -> None:
        self._autoscaler.ask_for({}, 0)

    def _slots(self, gpus: float) -> int:
        """How many stints of this size to keep going. With no room at all, one waits."""
        if gpus not in self._counted:
            self._counted[gpus] = max(self._fitting(gpus), 1)
        return self._counted[gpus]

    def _read_nodes(self) -> None:
        self._nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._driver.has_gpus |= any(node.get("GPU") for node in self._nodes)
        self._counted: dict[float, int] = {}
        self._read = time.monotonic()

    def _resources(self, gpus: float) -> dict[str, float]:
        return {"CPU": self._cpus} | ({"GPU": gpus} if gpus else {})

    def _fitting(self, gpus: float) -> int:
        # A share cannot straddle two GPUs.
        each = self._resources(1 / int(1 / gpus + 1e-6) if 0 < gpus < 1 else gpus)
        return sum(
            min(int(node.get(name, 0) / amount + 1e-6) for name, amount in each.items())
            for node in self._nodes
        )
