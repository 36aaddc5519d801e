"""What the workbook reader would miss in the sheets' XML: errors, placeholders, merges, size."""

import io
import re
import zipfile
from xml.etree import ElementTree

from regretless.core.errors import InputError
from regretless.tables.files.contents import check_unpacked
from regretless.tables.labels import NOT_CALCULATED
from regretless.tables.limits import MOST_SHEET_CELLS

_ERROR = re.compile(rb"""(<(?:\w+:)?c\s[^<>]*\bt=["'])e(["'])""")
_FORMULA = re.compile(
    rb"<((?:\w+:)?)c(\s[^<>]*)?><\1f(?:\s[^<>]*)?(?:/>|(?<!/)>[^<]*</\1f>)"
    rb"(<\1v\s*/>|<\1v>([^<]*)</\1v>)?</\1c>"
)
# By these a library asks for formulas to be calculated, having stored 0 as the result of each.
_UNCALCULATED = re.compile(rb"""fullCalcOnLoad=["'][1t]|calc(OnSave|Completed)=["'][0f]""")
_COLUMN = re.compile(rb"""\sr=["']([A-Z]+)""")
_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")


def prepared(data: bytes, source: str) -> bytes:
    """Return the workbook with its errors and uncalculated formulas as text, as in a CSV file."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), source)
        changed, is_stale = {}, bool(_UNCALCULATED.search(archive.read("xl/workbook.xml")))
        for name in archive.namelist():
            xml = archive.read(name)
            if b"sheetData" in xml:
                _check_size(xml, source)
                if (spelt := _with_errors_spelt(xml, is_stale)) != xml:
                    changed[name] = spelt
        if not changed:
            return data
        with zipfile.ZipFile(out := io.BytesIO(), "w") as copy:
            for name in dict.fromkeys(archive.namelist()):
                copy.writestr(name, changed.get(name) or archive.read(name))
    return out.getvalue()


def merged_cells(data: bytes, sheet: str) -> dict[int, list[tuple[int, int]]]:
    """Return the first and last rows of a sheet's merged cells, by column, all counted from 0."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        book, links = (ElementTree.fromstring(archive.read(part)) for part in parts)
        entry = next(e for e in book.iterfind(".//{*}sheet") if e.get("name") == sheet)
        ids = [value for key, value in entry.items() if key.endswith("}id")]
        target = {link.get("Id"): link.attrib["Target"] for link in links}[ids[0]]
        xml = archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))
    merges: dict[int, list[tuple[int, int]]] = {}
    for letters, top, bottom in _MERGED.findall(xml):
        merges.setdefault(_column_number(letters) - 1, []).append((int(top) - 1, int(bottom) - 1))
    return merges


def _with_errors_spelt(xml: bytes, is_stale: bool) -> bytes:
    if b't="e"' in xml or b"t='e'" in xml:
        xml = _ERROR.sub(rb"\1str\2", xml)
    if not any(mark in xml for mark in (b"<f>", b"<f ", b":f>", b":f ")):
        return xml
    # Where the writer supplied other results for a column, its zeros are results too.
    results = (cell for cell in _FORMULA.findall(xml) if cell[3] not in (b"", b"0", b"0.0"))
    supplied = {tuple(_COLUMN.findall(cell[1])) for cell in results} if is_stale else set()

    def spelt(cell: re.Match[bytes]) -> bytes:
        prefix, attributes = cell[1], cell[2] or b""
        is_empty_text = cell[3] and _TYPE.findall(attributes) == [b"str"]
        is_placeholder = is_stale and tuple(_COLUMN.findall(attributes)) not in supplied
        if (cell[4] and not is_placeholder) or (not cell[4] and is_empty_text):
            return cell[0]
        value = b"<%sv>%s</%sv>" % (prefix, NOT_CALCULATED.encode(), prefix)
        return b'<%sc%s t="str">%s</%sc>' % (prefix, _TYPE.sub(b"", attributes), value, prefix)

    return _FORMULA.sub(spelt, xml)


def _column_number(letters: bytes) -> int:
    return sum(letter % 32 * 26**place for place, letter in enumerate(letters[::-1]))


def _check_size(xml: bytes, source: str) -> None:
    """A sheet is held as a full rectangle, however few of its cells are filled."""
    far = set(re.findall(rb""" r=["']([A-Za-z]{2,9})""", xml))
    width = max(map(_column_number, far), default=26)
    digits = len(str(MOST_SHEET_CELLS // width))
    rows = set(re.findall(rb""" r=["'][A-Za-z]*(\d{%d,20})""" % digits, xml))
    if width * max(map(int, rows), default=0) > MOST_SHEET_CELLS:
        raise InputError(
            f"{source} has a sheet of over {MOST_SHEET_CELLS:,} cells; "
            "delete stray cells far from the table, or save it as CSV"
        )
