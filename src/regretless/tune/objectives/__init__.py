"""How an objective, which is a function or a program, is called and gives its score."""
