# /// script
# dependencies = ["regretless", "econml==0.16.0", "lightgbm", "pystreed"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
