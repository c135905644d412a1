"""Players that a server answers for."""

import threading

import pytest

from tests.toy import Chorus, Says, play


class Served(Says):
    concurrent = True


def test_a_dialogue_goes_on_while_another_waits_for_its_message():
    def by_seed(request):
        return "ex"[request.seed % 2]

    in_step = Says(by_seed)
    expected = play(Chorus(), [in_step] * 4, count=3)
    slow, overtaken = in_step.requests[0].seed, threading.Event()

    def answer(request):
        if request.turn == 7:
            overtaken.set()
        assert request.seed != slow or overtaken.wait(10)
        return by_seed(request)

    episodes = play(Chorus(), [Served(answer)] * 4, count=3)
    assert [(each.turns, each.scores) for each in episodes] == [(each.turns, each.scores) for each in expected]


def test_an_error_on_another_thread_is_raised():
    with pytest.raises(ZeroDivisionError):
        play(Chorus(), [Served(lambda request: 1 / 0)] * 4, count=2)
