"""What the bases over a box of continuous states share, and their compiled parts."""
