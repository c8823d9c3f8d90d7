"""Any number of labels a text. Each is scored on its own, and only if the text's features lead to it.

Column 0 stands for "no label". An example without labels teaches it, so that every example teaches some column.
"""
