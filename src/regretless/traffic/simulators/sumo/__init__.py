"""The adapter to SUMO, which runs inside this process through libsumo."""
