"""SUMO's timetables (`<WAUT>`), which switch signals from one program to another."""

import gzip
from collections.abc import Collection, Iterable
from pathlib import Path
from xml.etree import ElementTree


def scheduled_programs(files: Iterable[Path]) -> dict[str, list[str]]:
    """The programs that the timetables in these additional files give to each signal."""
    roots = [_read(file) for file in files]
    programs = {
        timetable.attrib["id"]: [
            timetable.attrib["startProg"],
            *(switch.attrib["to"] for switch in timetable.iter("wautSwitch")),
        ]
        for root in roots
        for timetable in root.iter("WAUT")
    }
    return {
        member.attrib["junctionID"]: programs[member.attrib["wautID"]]
        for root in roots
        for member in root.iter("wautJunction")
    }


def without_timetables(file: Path, signals: Collection[str], copy: Path) -> Path:
    """`file` if no timetable in it names one of `signals`; else a `copy` in which none does."""
    root = _read(file)
    members = [
        (parent, child)
        for parent in root.iter()
        for child in parent.findall("wautJunction")
        if child.get("junctionID") in signals
    ]
    if not members:
        return file
    for parent, child in members:
        parent.remove(child)
    ElementTree.ElementTree(root).write(copy, "utf-8")
    return copy


def _read(file: Path) -> ElementTree.Element:
    """The file's elements, with those of the files that it includes. SUMO has read them already."""
    text = file.read_bytes()
    root = ElementTree.fromstring(gzip.decompress(text) if text[:2] == b"\x1f\x8b" else text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # SUMO ignores namespaces
    for parent in list(root.iter()):
        parent[:] = [
            element
            for child in parent
            for element in (
                _read(file.parent / child.attrib["href"]) if child.tag == "include" else [child]
            )
        ]
    return root
