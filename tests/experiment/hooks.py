"""Ways into a run that is going."""

from mrbench.experiment.schedules import sweep


def around_trials(monkeypatch, hook):
    """From here on, `hook(time, session, trial)` is called in place of `time(session, trial)`."""
    time = sweep.time_trial
    monkeypatch.setattr(sweep, "time_trial", lambda *trial: hook(time, *trial))


def interrupt_second_repeat(time, session, trial):
    """For `around_trials`: act as Ctrl-C does when the second repeat is about to begin."""
    if trial.repeat == 2:
        raise KeyboardInterrupt
    return time(session, trial)
