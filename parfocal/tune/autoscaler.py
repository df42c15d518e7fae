"""Asking Ray's autoscaler, version 2, for workers. It tells nobody what it could start."""

import time
from collections.abc import Mapping
from typing import Any

import ray
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.util import placement_group, placement_group_table, remove_placement_group
from ray.util.placement_group import PlacementGroup

_ANSWER_SECONDS = 60


class Autoscaler:
    def __init__(self) -> None:
        core: Any = ray._raylet
        names = core.GCS_AUTOSCALER_V2_ENABLED_KEY, core.GCS_AUTOSCALER_STATE_NAMESPACE
        self._gcs = internal_kv_get_gcs_client()
        self.present = self._gcs.internal_kv_get(*(name.encode() for name in names)) == b"1"
        self._requests: list[PlacementGroup] = []

    def can_start(self, resources: Mapping[str, float]) -> bool:
        """Ask for one such worker, and see whether the request is called infeasible."""
        if not self.present:
            return False
        request, shown = placement_group([dict(resources)]), None
        deadline = time.monotonic() + _ANSWER_SECONDS

        def among(others: Any) -> bool:
            return any(request.id.hex() in other.details for other in others)

        try:
            while not _granted(request) and time.monotonic() < deadline:
                status = GetClusterStatusReply.FromString(self._gcs.get_cluster_status())
                cluster, verdict = status.cluster_resource_state, status.autoscaling_state
                if shown and verdict.last_seen_cluster_resource_state_version > shown:
                    return not among(verdict.infeasible_gang_resource_requests)
                if not shown and among(cluster.pending_gang_resource_requests):
                    shown = cluster.cluster_resource_state_version
                time.sleep(0.2)
            return _granted(request)
        finally:
            remove_placement_group(request)

    def ask_for(self, resources: Mapping[str, float], workers: int) -> None:
        """Keep so many requests waiting. One that is granted is withdrawn, to make way for a trial.

        Unlike `request_resources`, these die with the driver, so no crash leaves GPUs running.
        """
        waiting = [request for request in self._requests if not _granted(request)][:workers]
        for request in self._requests:
            if request not in waiting:
                remove_placement_group(request)
        more = (placement_group([dict(resources)]) for _ in range(workers - len(waiting)))
        self._requests = [*waiting, *more]


def _granted(request: PlacementGroup) -> bool:
    return placement_group_table(request)["state"] == "CREATED"
