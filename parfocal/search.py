"""One run of a search, from its plan to its results."""

import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parfocal import job_folder, journal
from parfocal.errors import Failure, InputError, StorageError
from parfocal.records import Opened
from parfocal.results import Results
from parfocal.storage import Bucket, Disk, Folder, open_folder
from parfocal.storage.bucket import PATIENCE
from parfocal.terminal import print_text
from parfocal.tracking import store

if TYPE_CHECKING:
    from parfocal.driver import Driver
    from parfocal.input_monitor import InputMonitor
    from parfocal.inputs import Input
    from parfocal.interrupts import Interrupts
    from parfocal.plan import Plan
    from parfocal.stint import Site
    from parfocal.tracking.follower import Follower


def run(
    space: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    trials: int | None = None,
    steps: int | None = None,
    grace: int | None = None,
    budget: str | float | None = None,
    seed: int | None = None,
    like: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
    tracking: str | None = None,
    accept_changes: bool = False,
) -> Results:
    """Run or resume a search, as `parfocal run` does. `space` is a file or a shipped name.

    Raises InputError for what the command refuses, and Failure if the search fails.
    """
    from parfocal.plan import Options, make_plan
    from parfocal.tracking.follower import Follower

    began = time.time()
    options = Options(
        set=set or {},
        trials=trials,
        steps=steps,
        grace=grace,
        seed=seed,
        budget=budget,
        like=[like] if isinstance(like, str | PathLike) else like,
    )
    tracking = store.resolve(tracking)
    with closing(Follower(tracking)) as follower:
        with store.use_store(tracking):
            plan = make_plan(space, options)
        results = execute(plan, output(out, plan, tracking), follower, began, accept_changes)
    if results.state == "interrupted":
        raise KeyboardInterrupt
    if results.state == "failed":
        raise Failure(results.reason)
    return results


def output(out: str | PathLike[str] | None, plan: Plan, tracking: str) -> Folder:
    """The output folder. It is refused if it or the MLflow store would vanish."""
    folder, database = open_folder(out or plan.default_out), store.sqlite_file(tracking)
    vanishes = "is in the job's working folder, which Ray deletes."
    if isinstance(folder, Disk) and job_folder.contains(folder.root):
        raise InputError(f"{folder} {vanishes} Give --out s3://bucket/folder, or a shared folder.")
    if database and job_folder.contains(database):
        raise InputError(f"{database.name} {vanishes} Give --tracking http://host:5000.")
    return folder


def execute(
    plan: Plan, out: Folder, follower: Follower, began: float, accept_changes: bool
) -> Results:
    """`began` is when the budget started to run."""
    from parfocal import provenance, resume
    from parfocal.driver import Driver
    from parfocal.input_monitor import read_implicit_inputs
    from parfocal.interrupts import Interrupts
    from parfocal.stint import Site

    inputs = plan.inputs | read_implicit_inputs(plan.implicit_inputs, out)
    digests = plan.code.digests | {label: found.digest for label, found in inputs.items()}
    digests |= plan.secrets.compute_digests(plan.space)
    try:
        writer = journal.open_writer(out)
    except StorageError as error:
        raise InputError(f"{error} Mend that, or change --out.") from None
    with ExitStack() as stack:
        stack.callback(writer.close)
        history = writer.past
        resumed_space = resume.find_resumed_space(
            history, plan, digests, out, accept_changes=accept_changes
        )
        search_id = history.runs[-1].search if resumed_space else uuid.uuid4().hex
        opened = Opened(
            search=search_id,
            space=resumed_space or plan.space,
            text=plan.text,
            budget=plan.budget,
            digests=digests,
            versions=provenance.versions(Path(plan.space.folder)),
            redacted=list(plan.secrets.substitutions),
            time=began,
        )
        history.apply(opened)
        new_files_log = stack.enter_context(tempfile.NamedTemporaryFile(prefix="parfocal-"))
        site = Site(
            out=out,
            trainable=plan.space.trainable,
            folder=plan.space.folder,
            inputs=plan.inputs,
            secrets=plan.secrets,
            exports=plan.exports,
            parent_names=plan.parent_names,
            search_id=search_id,
            tracking_uri=follower.uri,
            new_files_log=Path(new_files_log.name) if inputs else None,
        )
        monitor = None if accept_changes else _create_input_monitor(plan, inputs, site)
        driver = Driver(history, writer, site, input_monitor=monitor)
        if isinstance(out, Bucket):
            out.patience = PATIENCE
        interrupts = stack.enter_context(closing(Interrupts(driver)))
        follower.follow(out, patient=driver.over)
        try:
            _drive(plan, driver, writer, interrupts, follower)
        finally:
            if message := follower.wait(lambda: interrupts.time):
                print_text(message, sys.stderr)
    return Results(out.address, history)


def _create_input_monitor(plan: Plan, inputs: dict[str, Input], site: Site) -> InputMonitor:
    from parfocal.input_monitor import InputMonitor

    written_paths = [site.out.root] if isinstance(site.out, Disk) else []
    if database := store.sqlite_file(site.tracking_uri):
        written_paths += [database, database.with_name("mlruns")]
    monitored = {k: found for k, found in inputs.items() if k not in plan.output_addresses}
    return InputMonitor(monitored, written_paths, site.new_files_log)


def _drive(
    plan: Plan,
    driver: Driver,
    writer: journal.Writer,
    interrupts: Interrupts,
    follower: Follower,
) -> None:
    from parfocal import table, tune
    from parfocal.report import figure, page
    from parfocal.report.progress import progress
    from parfocal.worker.trial_files import remove_parent_links

    history, out = driver.history, driver.site.out
    with ExitStack() as stack:
        if work := not driver.over:
            tick = stack.enter_context(progress(driver))
            with interrupts.while_ray_starts():
                drive = stack.enter_context(tune.connect(driver, plan.code))
        writer.write(history.runs[-1])  # Only now, so that a run which is refused leaves no trace.
        writer.flush()
        if work:
            drive(tick)
        # All this before Ray stops, so that MLflow can catch up in the meantime.
        if not writer.fault:
            history.apply(closed := driver.closing())
            try:
                table.write(history, out)
                if not driver.interrupted:  # A stop has 3 s in all.
                    if plan.plot:
                        figure.write(history, out, plan.plot)
                    page.write(history, out)
            finally:
                writer.write(closed)
                writer.flush()
        follower.release()
    if writer.fault:
        raise StorageError(f"{writer.fault} The same command goes on from what was recorded.")
    out.tidy()
    if isinstance(out, Disk):
        remove_parent_links(out, plan.parent_names)
