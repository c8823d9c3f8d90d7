"""How well a model learns: each row is predicted, then learnt."""
