"""A scope's clock stands still only while nothing in the scope is working."""

from autogen_policies.core.limits import Stopwatch


class Clock:
    now = 0

    def __call__(self):
        return self.now


def test_a_jobs_clock_stops_only_while_all_of_its_chats_wait():
    clock = Clock()
    job, waiter, worker = Stopwatch(clock), Stopwatch(clock), Stopwatch(clock)
    waiter.start(within=[job])
    with waiter.paused():
        clock.now += 100
        worker.start(within=[job])
        clock.now += 3
        with worker.paused():
            clock.now += 100
        clock.now += 4
        worker.finish()
        clock.now += 100
    clock.now += 1
    assert (job.elapsed(), waiter.elapsed(), job.wall_time()) == (8, 1, 308)


def test_a_wait_in_an_inner_run_stops_every_clock_around_it():
    clock = Clock()
    job, outer, inner = Stopwatch(clock), Stopwatch(clock), Stopwatch(clock)
    outer.start(within=[job])
    inner.start(within=[outer, job])
    with inner.paused():
        clock.now += 100
    clock.now += 2
    assert [each.elapsed() for each in (job, outer, inner)] == [2, 2, 2]
