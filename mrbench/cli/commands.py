"""What each command calls and prints. Each imports only what it needs, to start quickly."""

import sys
from typing import Any

import mrbench
from mrbench.files import expanded

Options = dict[str, Any]


def _run(options: Options) -> int:
    from mrbench.cli.table import show
    from mrbench.records.format import TIMED

    results = mrbench.run(**options)
    show(results)
    return 0 if results.summary()["status"].isin(TIMED).all() else 1


def _submit(options: Options) -> int:
    submission = mrbench.submit(**options)
    if submission.job_id is None:
        print(submission.script, end="")
    else:
        print(f"Submitted job {submission.job_id}\nResults: {submission.folder}")
    return 0


def _cancel(options: Options) -> int:
    ids = mrbench.cancel(**options)
    print(f"Cancelled {', '.join(ids)}" if ids else "None of that run's jobs is in the queue")
    return 0


def _profile(options: Options) -> int:
    from mrbench.cli.profile import show

    trace = options.pop("trace")
    profile = mrbench.profile(**options)
    if trace is not None:
        profile.write_trace(trace)
        print(f"Wrote {trace}", file=sys.stderr)
    show(profile, in_detail=bool(options["query"] or options["execution"]))
    return 0


def _site(options: Options) -> int:
    from mrbench.cluster.sitefile import write_site
    from mrbench.experiment import sites

    action, file = options.pop("action"), options.pop("file")
    file = options.pop("site") or file
    if action == "init":
        filled = write_site(expanded(file), options["scheduler"])
        state = f"{', '.join(filled)} from the queue" if filled else "example values to edit"
        print(f"Wrote {file}, with {state}. Try it with `mrbench site check {file}`")
        return 0
    if action == "script":
        print(sites.job_script(file), end="")
        return 0
    findings = sites.check(site=file, **options)
    for each in findings:
        print(f"{'ok' if each.passed else 'FAILED':7}{each.text}")
    if all(each.passed for each in findings):
        return 0
    print(f"mrbench: {file} is not ready for a run", file=sys.stderr)
    return 2


def _generate(options: Options) -> int:
    print(mrbench.generate(**options))
    return 0


def _explain(options: Options) -> int:
    print(mrbench.explain(**options))
    return 0


COMMANDS = {
    "run": _run,
    "submit": _submit,
    "cancel": _cancel,
    "profile": _profile,
    "site": _site,
    "generate": _generate,
    "explain": _explain,
}
