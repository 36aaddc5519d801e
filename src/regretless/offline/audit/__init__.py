"""Check a log before believing it.

Where the data settle a matter, the log is amended and one sentence says how. Where they cannot, an
`InputError` names the columns, the evidence, and the options for each reading.
"""
