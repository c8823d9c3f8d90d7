"""What every model does alike: reading, the memory, chores, replay, the guard on labels and the scoreboard.

    head, state    what a head supplies, and the arrays that kernels work on
    loops          the kernels that predict, learn and replay
    core           the `Engine`, which owns a state and runs those loops
    learning       learning a batch, and the chores between its rows
    editing        every other change: forgetting, renaming, settings
    guard          what becomes of labels that the texts do not support
    inspection     reports, examples and explanations

Input is already checked, and the caller holds the model's lock.
"""
