"""What there is to say about a result of the main job, for the terminal, the page and notebooks."""

from pathlib import PurePath

from regretless.offline import Evaluation, Judgement
from regretless.report import words
from regretless.report.offline import answers, caveats
from regretless.report.offline.blocks import Report
from regretless.report.offline.headline import headline
from regretless.report.offline.phrases import Wording


def report(result: Evaluation | Judgement, truth: dict[str, float] | None = None) -> Report:
    """`truth` has the true baseline, value and gain, where the log was made up."""
    say = Wording(result, truth)
    sections = [answers.values(say)]
    if (judgement := say.judgement) and judgement.coverage.rows:
        parts = answers.actions, answers.response, answers.rule, answers.budget, answers.outcomes
        sections += [part(say, judgement) for part in (*parts, caveats.overlap)]
    sections += [caveats.audit(say), caveats.assumptions(say), caveats.columns(say)]
    colour = judgement.verdict if judgement else "new"
    return Report(*headline(say), colour, _data(say), [s for s in sections if s.blocks])


def _data(say: Wording) -> str:
    setting = say.setting
    source, path = setting.source, PurePath(setting.source)
    if say.truth:
        source = "A made-up log of subscribers"
    elif source == "the table":
        source = "The log"
    elif path.is_absolute():  # a page that is forwarded names no one's folders
        source = path.name
    shape = {
        "one-step": "",
        "run": " in one long run",
        "episodes": f" in {words.counted(setting.episodes, 'episode')}"
        + (f", {setting.cut_off:,} cut off" if setting.cut_off else ""),
    }[setting.kind]
    return f"{source}: {words.counted(setting.rows, say.decision)}{shape}."
