"""Keep the scores of two different objectives out of one study's file."""

from collections.abc import Callable

from regretless.core.errors import InputError
from regretless.tune.objectives.fingerprint import (
    Fingerprint,
    ProgramFiles,
    digest,
    function_fingerprint,
)
from regretless.tune.objectives.program import Program
from regretless.tune.study import Study

_COMMAND = "the command"


class ObjectiveChanged(InputError):
    """The objective is not the one that gave the study's scores."""

    def __init__(self, study: Study, part: str) -> None:
        super().__init__(
            f"{study.path}: {part} has changed since the study's trials were scored. Name a new "
            "study or, if the old scores still hold, give same_objective=True (--same-objective)"
        )


def changed_part(study: Study, objective: Callable[..., object]) -> str | None:
    """The first part of the objective that differs from the one that gave the study's scores."""
    if not (known := study.fingerprint) or not study.counts()[0]:
        return None
    current = _fingerprint(objective)
    return next((part for part, was in known.items() if current.get(part) != was), None)


class ObjectiveGuard:
    """Refuses an objective that has changed, and stores the fingerprint of a new one.

    With `trusting`, the user has said that the old scores hold, whatever has changed.
    """

    def __init__(self, study: Study, objective: Callable[..., object], *, trusting: bool) -> None:
        if not trusting and (part := changed_part(study, objective)):
            raise ObjectiveChanged(study, part)
        self._study, self._trusting = study, trusting
        self._files: ProgramFiles | None = None
        if study.path is None:
            return
        if isinstance(objective, Program):
            self._files = ProgramFiles(objective.command)
        known = study.fingerprint
        if known is None or trusting or not study.counts()[0]:
            known = study.fingerprint = _fingerprint(objective)
        self._known = known

    def check(self) -> ObjectiveChanged | None:
        """The error if a program's code was edited during the run. Files it writes are dropped."""
        if self._files is None:
            return None
        current, known = self._files.fingerprint(), self._known
        changed = [part for part in known if part != _COMMAND and current.get(part) != known[part]]
        for part in changed:
            if self._files.is_code(part) and not self._trusting:
                return ObjectiveChanged(self._study, part)
        if changed:
            kept = {part: was for part, was in known.items() if part not in changed}
            self._known = self._study.fingerprint = kept
        return None


def _fingerprint(objective: Callable[..., object]) -> Fingerprint:
    if not isinstance(objective, Program):
        return function_fingerprint(objective)
    command = digest((objective.command, objective.reader.score))
    return {_COMMAND: command} | ProgramFiles(objective.command).fingerprint()
