"""What a bandit is offered: its checks, and its way from a user's form to a model's."""
