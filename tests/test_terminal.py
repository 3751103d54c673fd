import threading

import pytest

from heatproof.terminal import Countdown, Terminal, roughly


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("heatproof.terminal.monotonic", lambda: now[0])
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    return now


def work(terminal, clock, total, done, forwards, seconds_each, stop=None):
    with terminal.progress("Working", total, done, forwards) as advance:
        for _ in range(done, stop or total):
            clock[0] += seconds_each
            advance(1)


def counting(guess, forwards, seconds=0):
    terminal = Terminal()
    terminal.countdown = Countdown(guess)
    terminal.countdown.expect(forwards, seconds)
    return terminal


@pytest.mark.parametrize("guess", [0.01, 0.1, 0.3])
def test_the_time_left_follows_the_pace_of_the_run(clock, guess):
    terminal = counting(guess, 10_000, 30)
    assert terminal.countdown.left() == pytest.approx(10_000 * guess + 30)
    work(terminal, clock, 200, 0, 10, 1)
    assert terminal.countdown.left() == pytest.approx(8_000 * 0.1 + 30, rel=0.04)


def test_stored_work_is_neither_left_to_do_nor_a_sign_of_speed(clock):
    terminal = counting(0.1, 10_000)
    # Rounds of one stage, the first two of which an earlier command did.
    for total, done in [(300, 300), (600, 600), (700, 600), (700, 700)]:
        work(terminal, clock, total, done, 10, 1)
    assert terminal.countdown.left() == pytest.approx(3_000 * 0.1)


def test_a_stage_that_outruns_the_plan_still_has_its_own_time_left(clock):
    terminal = counting(0.1, 100)
    work(terminal, clock, 500, 0, 10, 1, stop=100)
    assert terminal.countdown.left() == pytest.approx(400)


def test_times_are_rough():
    assert list(map(roughly, [3, 60, 100, 200, 1400, 11_000])) == [
        "under a minute",
        "about a minute",
        "a minute or two",
        "about 3 minutes",
        "about 25 minutes",
        "about 3 hours",
    ]


def test_a_log_gets_a_line_for_each_silent_minute_and_no_bar(clock, capsys):
    terminal = counting(1, 500)
    for _ in range(5):
        work(terminal, clock, 10, 0, 1, 1)
    assert capsys.readouterr() == ("", "")
    work(terminal, clock, 100, 0, 1, 1)
    assert [line.strip() for line in capsys.readouterr().err.splitlines()] == [
        "Working: 10 of 100  (about 7 minutes left)",
        "Working: 70 of 100  (about 6 minutes left)",
    ]
    work(Terminal(False), clock, 100, 0, 1, 1)
    assert capsys.readouterr() == ("", "")


def test_a_bar_on_a_terminal_has_the_time_left_and_is_erased(clock, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with counting(1, 300).progress("[red]\x1b[2J", 10, 0, 1):
        pass
    shown = capsys.readouterr().err
    assert "[red]\\x1b[2J" in shown and "about 5 minutes left" in shown
    up_and_erase = "\x1b[1A\x1b[2K"
    assert shown.count("\n") == 1 and shown.endswith(up_and_erase)


def test_a_log_hears_of_a_step_without_a_count_only_if_it_is_long(clock, capsys, monkeypatch):
    def wait_for_timers():
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join()

    with Terminal().busy("Short"):
        pass
    monkeypatch.setattr("heatproof.terminal._SILENCE", 0)
    with Terminal().busy("Long"):
        wait_for_timers()
    assert capsys.readouterr().err.split() == ["Long"]
