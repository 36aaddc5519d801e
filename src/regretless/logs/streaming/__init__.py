"""Read a log in pieces: as `shards` of whole episodes, or as `batches` in the files' order."""
