"""Where a command's tasks run, and the progress bar over them."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlr_cli.execution.cluster import cluster_workers
from sqlr_cli.execution.local import Job, Mapper, local_workers

Run = Callable[[Sequence[Any], str, Sequence[int]], Iterator[Any]]


@dataclass(frozen=True)
class Workers:
    """`count` local processes, or a Dask client with a folder that its workers can see."""

    count: int
    quiet: bool = False
    client: Any = None
    folder: Path = Path()

    def run(self, job: Job, tasks: Sequence[Any], unit: str, sizes: Sequence[int]) -> list[Any]:
        """The tasks' results, in the order they finish. Progress counts their `sizes`."""
        with self.holding(job, len(tasks)) as run:
            return list(run(tasks, unit, sizes))

    @contextlib.contextmanager
    def holding(self, job: Job, most: int) -> Iterator[Run]:
        """Workers that keep a job through several rounds of at most so many tasks."""
        with self._start(_Numbered(job), most) as mapper:

            def run(tasks: Sequence[Any], unit: str, sizes: Sequence[int]) -> Iterator[Any]:
                finished = mapper(enumerate(tasks))  # before the bar, whose thread must not fork
                with _progress_bar(sum(sizes), unit, self.quiet) as advance:
                    for number, result in finished:
                        advance(sizes[number])
                        yield result

            yield run

    def _start(self, job: Job, most: int) -> contextlib.AbstractContextManager[Mapper]:
        if self.client is not None:
            return cluster_workers(job, self.client, self.folder)
        return local_workers(job, min(self.count, most))


@dataclass(frozen=True)
class _Numbered:
    job: Job

    def __call__(self, task: tuple[int, Any]) -> tuple[int, Any]:
        return task[0], self.job(task[1])


@contextlib.contextmanager
def _progress_bar(total: int, unit: str, quiet: bool) -> Iterator[Callable[[int], object]]:
    if quiet or not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", unit_scale=True, leave=False) as bar:
        yield bar.update
