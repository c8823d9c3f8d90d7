"""One label a text. Scorers fill a table with a row for each score, and a stacker turns that into a softmax."""
