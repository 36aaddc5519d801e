"""The names of a frame's columns, so that frames are read by name and arrays by place."""


def column_names(values: object) -> tuple[str, ...] | None:
    """The names of the columns of a Polars or pandas frame, or of the entries of a pandas series.

    Anything else has none, and nor has a frame whose columns are only numbered.
    """
    names = getattr(values, "columns", None)
    if names is None and hasattr(type(values), "iloc"):
        names = values.index  # type: ignore[attr-defined]
    if names is None or not len(names) or not all(isinstance(name, str) for name in names):
        return None
    return tuple(names)
