"""Several labels a text. It reads texts and remembers examples as the classifiers do, and scores each label on its own.

    cells        for each feature, the labels that it came with: a count and a linear weight
    scoring      from the cells of a text's features to a probability for each label that they touch
    training     what one example adds, and how that is taken back
    monitor      noticing labels that contradict the model; `trial` decides what becomes of them
    engine       runs the loops and does their chores; `learner` and `tagger` put it behind the calls of a `Model`

Column 0 stands for "no label". An example without labels teaches it, so that every example teaches some column.
"""
