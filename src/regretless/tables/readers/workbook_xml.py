"""What the workbook reader would miss in the sheets' XML: errors, merged cells and size."""

import io
import logging
import re
import zipfile

from regretless.core.errors import InputError
from regretless.tables.files.contents import check_unpacked
from regretless.tables.labels import NOT_CALCULATED
from regretless.tables.limits import MOST_SHEET_CELLS

_ERROR = re.compile(rb"""(<(?:\w+:)?c\s[^<>]*\bt=["'])e(["'])""")
# A formula whose result was never stored, as libraries write them.
_NO_RESULT = re.compile(
    rb"<((?:\w+:)?)c(\s[^<>]*)?><\1f(?:\s[^<>]*)?(?:/>|(?<!/)>[^<]*</\1f>)"
    rb"(<\1v\s*/>|<\1v></\1v>)?</\1c>"
)
_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+(\d+):[A-Z]+(\d+))""")


def prepared(data: bytes, source: str) -> bytes:
    """The workbook with its error cells as the text that a CSV file of it would have."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), source)
        changed = {}
        for name in archive.namelist():
            xml = archive.read(name)
            if b"sheetData" in xml:
                _check_size(xml, source)
                _note_merged(xml, source)
                if (spelt := _with_errors_spelt(xml)) != xml:
                    changed[name] = spelt
        if not changed:
            return data
        with zipfile.ZipFile(out := io.BytesIO(), "w") as copy:
            for name in dict.fromkeys(archive.namelist()):
                copy.writestr(name, changed.get(name) or archive.read(name))
    return out.getvalue()


def _with_errors_spelt(xml: bytes) -> bytes:
    if b't="e"' in xml or b"t='e'" in xml:
        xml = _ERROR.sub(rb"\1str\2", xml)
    if any(mark in xml for mark in (b"<f>", b"<f ", b":f>", b":f ")):
        xml = _NO_RESULT.sub(_not_calculated, xml)
    return xml


def _not_calculated(cell: re.Match[bytes]) -> bytes:
    prefix, attributes = cell[1], cell[2] or b""
    if cell[3] and _TYPE.findall(attributes) == [b"str"]:  # its result is the empty text
        return cell[0]
    value = b"<%sv>%s</%sv>" % (prefix, NOT_CALCULATED.encode(), prefix)
    return b'<%sc%s t="str">%s</%sc>' % (prefix, _TYPE.sub(b"", attributes), value, prefix)


def _check_size(xml: bytes, source: str) -> None:
    """A sheet is held as a full rectangle, however few of its cells are filled."""
    far = set(re.findall(rb""" r=["']([A-Za-z]{2,9})""", xml))
    numbers = (sum(c % 32 * 26**place for place, c in enumerate(name[::-1])) for name in far)
    width = max(numbers, default=26)
    digits = len(str(MOST_SHEET_CELLS // width))
    rows = set(re.findall(rb""" r=["'][A-Za-z]*(\d{%d,20})""" % digits, xml))
    if width * max(map(int, rows), default=0) > MOST_SHEET_CELLS:
        raise InputError(
            f"{source} has a sheet of over {MOST_SHEET_CELLS:,} cells; "
            "delete stray cells far from the table, or save it as CSV"
        )


def _note_merged(xml: bytes, source: str) -> None:
    if tall := [cells for cells, top, bottom in _MERGED.findall(xml) if top != bottom]:
        logging.getLogger("regretless").warning(
            "%s has cells merged over several rows, such as %s; all but the first are read as "
            "empty, so unmerge and fill any that are in the table",
            *(source, tall[-1].decode()),
        )
