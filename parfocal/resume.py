"""Whether a run may go on with what an output folder already holds."""

from dataclasses import replace
from typing import Any

from parfocal.errors import InputError
from parfocal.history import History
from parfocal.plan import Plan
from parfocal.redaction import is_redaction_of
from parfocal.space import Space
from parfocal.storage import Folder

_SAME = (
    *("trainable", "metric", "mode", "steps", "seed", "seeds", "tradeoff", "tradeoff_mode"),
    *("target", "grace", "reduction_factor", "brackets"),
)
_OURS = (
    *("best", "checkpoints", "inputs", "logs", "trials"),
    *("report.html", "results.parquet", "trials.png"),
)


def find_resumed_space(
    history: History, plan: Plan, digests: dict[str, str], out: Folder, *, accept_changes: bool
) -> Space | None:
    """Return the space to resume with, or None to begin a new search.

    Raises InputError if old and new results would mix.
    """
    if not history.runs:
        if taken := [name for name in _OURS if out.exists(name)]:
            raise InputError(f"{out} holds no search, and has its own {taken[0]}. Change --out.")
        return None
    stored, space = _reconcile_stored_values(history.space, plan)
    old, new = _identity(stored), _identity(space)
    differences = [
        f"{key} was {old.get(key, 'not set')} and is now {new.get(key, 'not set')}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    recorded = {name: digest for run in history.runs for name, digest in run.digests.items()}
    changed = [name for name, digest in digests.items() if recorded.get(name, digest) != digest]
    if history.best() is None and (differences or changed or history.state == "failed"):
        return None  # There is no result to keep, and the cause may have been mended.
    if differences:
        message = f"{out} holds another search: {'; '.join(differences)}. Change --out."
        raise InputError(plan.secrets.redact_text(message))
    if changed and not accept_changes:
        raise InputError(
            f"{out} holds results from before {' and '.join(changed)} changed. Change --out or, "
            "if old and new scores are comparable, add --accept-changes."
        )
    return replace(space, hints=space.hints or stored.hints)


def _reconcile_stored_values(stored: Space, plan: Plan) -> tuple[Space, Space]:
    """Return the stored and the planned space, with one spelling for the values that are the same.

    Format 1 redacted other values, and did not resolve paths inside containers. A searched value
    keeps its stored spelling, which the trials' records have.
    """
    fixed, search = dict(stored.fixed), dict(plan.space.search)
    for name, real in plan.secrets.restore_config(plan.space.fixed).items():
        if name in fixed and _is_spelling_of(fixed[name], real, plan):
            fixed[name] = plan.space.fixed[name]
    for name in search.keys() & stored.search.keys():
        old, new = stored.search[name], search[name]
        if old.values == new.values or len(set(map(repr, old.values))) < len(old.values):
            continue
        reals = [plan.secrets.restore_config({name: value})[name] for value in new.values]
        if old.kind == new.kind and _is_spelling_of(old.values, reals, plan):
            plan.secrets.substitutions[name] = list(zip(old.values, reals, strict=True))
            search[name] = replace(new, values=old.values, prior=old.prior)
    return replace(stored, fixed=fixed), replace(plan.space, search=search)


def _is_spelling_of(stored: Any, real: Any, plan: Plan) -> bool:
    if isinstance(stored, dict) and isinstance(real, dict) and list(stored) == list(real):
        stored, real = list(stored.values()), list(real.values())
    if isinstance(stored, list) and isinstance(real, list) and len(stored) == len(real):
        return all(_is_spelling_of(*pair, plan) for pair in zip(stored, real, strict=True))
    if isinstance(stored, str) and isinstance(real, str):
        is_resolved = real in plan.inputs and real.endswith(f"/{stored.lstrip('./')}")
        return (is_resolved and not stored.startswith("/")) or is_redaction_of(stored, real)
    return repr(stored) == repr(real)


def _identity(space: Space) -> dict[str, str]:
    """All that must stay the same for trials to be comparable."""
    return {
        **{key: str(getattr(space, key)) for key in _SAME},
        **{f"[fixed] {name}": repr(value) for name, value in space.fixed.items()},
        **{f"[search] {name}": str(dimension) for name, dimension in space.search.items()},
        "the order of the grid": ", ".join(space.grid) or "empty",
    }
