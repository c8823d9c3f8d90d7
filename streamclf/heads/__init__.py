"""The heads: `single` gives a text one label, and `tags` any number. `engine/head.py` says what each supplies."""
