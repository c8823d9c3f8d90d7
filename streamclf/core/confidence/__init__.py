"""How far an answer can be trusted: whether a text fits any label, and whether to answer or abstain."""
