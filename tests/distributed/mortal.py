"""Workers in this process, on loopback, that die at a chosen event as a killed process would."""

import asyncio
import itertools

from distributed import Client, LocalCluster, Worker
from distributed.core import Status


class MortalWorker(Worker):
    """An event is a task that arrives or ends, a result that is asked for, or a call to every worker."""

    # Called at each event with its kind. If it answers True, the worker that met the event dies.
    dies = staticmethod(lambda kind: False)

    def handle_stimulus(self, *events):
        if not any(self._meets(type(event).__name__) for event in events):
            super().handle_stimulus(*events)

    async def get_data(self, comm, **request):
        return Status.dont_reply if self._meets("get_data") else await super().get_data(comm, **request)

    def run(self, comm, function, args=(), wait=True, kwargs=None):
        return Status.dont_reply if self._meets("run") else super().run(comm, function, args, wait, kwargs)

    def _meets(self, kind):
        counted = kind in ("ComputeTaskEvent", "ExecuteSuccessEvent", "get_data", "run")
        if not (counted and self.status == Status.running and MortalWorker.dies(kind)):
            return False
        self.die()
        return True

    def die(self):
        """Every connection is cut, with no farewell. The worker then closes by itself."""
        self.stop()
        for comm in [self.batched_stream.comm, *self._comms]:
            comm.abort()


class MortalCluster:
    def __init__(self, workers):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp://", "memory_limit": None}
        options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
        self._local = LocalCluster(n_workers=0, processes=False, silence_logs=50, **options)
        self.client, self._workers = Client(self._local), []
        self.restore(workers)

    def restore(self, count):
        """Let workers join until there are so many, and spare them."""
        MortalWorker.dies = staticmethod(lambda kind: False)
        self._local.sync(self._start, count - len(self.client.nthreads()))

    async def _start(self, count):
        options = {
            "nthreads": 1,
            "host": "127.0.0.1",
            "memory_limit": None,
            "dashboard_address": "127.0.0.1:0",
        }
        for _ in range(count):
            self._workers.append(await MortalWorker(self._local.scheduler_address, **options))

    def kill_at(self, moments, kind=None):
        """Kill a worker at each of these events, counted from 0. Gives the list of the events so far."""
        seen, count = [], itertools.count()

        def dies(met):
            seen.append(met)
            return kind in (None, met) and next(count) in moments

        MortalWorker.dies = staticmethod(dies)
        return seen

    def kill(self, addresses):
        async def cut():
            for worker in self._workers:
                if worker.status == Status.running and worker.address in addresses:
                    worker.die()
                    await worker.finished()

        self._local.sync(cut)

    def close(self):
        async def close_workers():
            await asyncio.gather(*(worker.close() for worker in self._workers))

        self.client.close()
        self._local.sync(close_workers)
        self._local.close()
