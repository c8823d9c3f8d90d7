"""What a model knows of how good it is. It is taught by any label, and measured on fair ones.

`audits` draws requests for a check, and `standing` decides what each label that arrives is worth. `traffic` follows
the requests that nobody labels, and `watching` compares them with the labels. `selection` picks the best evidence
that there is, from which `targets` sets the thresholds.
"""
