"""Reading a model without changing it: its report, its examples and its reasons for an answer."""
