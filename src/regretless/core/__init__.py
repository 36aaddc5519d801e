"""What every room shares: errors, checks, storage, files, intervals and linear systems."""
