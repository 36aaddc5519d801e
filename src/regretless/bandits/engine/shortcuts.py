"""The commonest calls of `choose` and `decide`, where the general checks would take the longest.

Each checks only the form of its input, and leaves the values to the kernel. On anything odd it
returns None, with nothing changed, and the general route takes over.
"""

from numpy import ndarray

from regretless.bandits.engine.model import CHOOSE
from regretless.bandits.engine.runner import Runner
from regretless.bandits.offers.arms import Arms, Name
from regretless.bandits.offers.fields import Fields
from regretless.bandits.offers.matrices import FLOAT, NO_IDS, Table, blank
from regretless.core.choice import Choice
from regretless.features.records import Record

_WHOLE = NO_IDS.dtype


def among_features(runner: Runner, features: Table) -> Choice | None:
    is_plain = type(features) is ndarray and features.dtype is FLOAT and features.ndim == 2
    if not (runner.dense and is_plain):
        return None
    form, model, nothing = runner.form, runner.model, runner.no_row
    count, width = features.shape
    if count and width == form[0] and features.flags.c_contiguous:
        offer = features, NO_IDS, nothing, NO_IDS
        place, chance, mean, note = runner.decide(model.arrays, model.sheet, offer, count, CHOOSE)
        if place >= 0:
            return Choice(place, place, chance, mean, (form, features[place].copy(), nothing, note))
    return None


def among_arms(runner: Runner, arms: Arms, context: Table) -> Choice | None:
    form, model, count, nothing = runner.form, runner.model, len(arms.names), runner.no_row
    if context is None:
        context = nothing
    elif type(context) is ndarray and context.dtype is FLOAT and context.ndim == 1:
        context = context.copy()
    else:
        return None
    if runner.dense and count and not form[0] and len(context) == form[1]:
        offer = blank(count, True), NO_IDS, context, arms.slots
        place, chance, mean, note = runner.decide(model.arrays, model.sheet, offer, count, CHOOSE)
        if place >= 0:
            return Choice(place, arms.names[place], chance, mean, (form, nothing, context, note))
    return None


def among_names(
    runner: Runner, arms: Arms, fields: Fields, context: Record, ids: list[Name] | None
) -> Choice | None:
    form, model, names = runner.form, runner.model, arms.names if ids is None else ids
    is_known = ids is None or arms.slot_of.keys() >= set(ids)
    if runner.takes_contexts and names and is_known and form[1] and fields.are_hashed(form[1]):
        row, slots = fields.context(context, form[1]), arms.slots if ids is None else arms.find(ids)
        offer = blank(len(names), False), NO_IDS, runner.encoding.centred_context(row), slots
        place, chance, mean, note = runner.decide(
            model.arrays, model.sheet, offer, len(names), CHOOSE
        )
        if place >= 0:
            return Choice(place, names[place], chance, mean, (form, runner.no_row, row, note))
    return None


def among_rows(runner: Runner, rows: Table) -> Choice | None:
    model = runner.model
    is_plain = type(rows) is ndarray and rows.dtype is _WHOLE and rows.ndim == 1
    if runner.items and model.checks_rows and is_plain and len(rows) and rows.flags.c_contiguous:
        offer = runner.items.rows, rows, runner.no_row, NO_IDS
        place, chance, mean, note = runner.decide(
            model.arrays, model.sheet, offer, len(rows), CHOOSE
        )
        if place >= 0:
            row = rows.item(place)
            return Choice(place, row, chance, mean, (runner.form, runner.item(row), offer[2], note))
    return None
