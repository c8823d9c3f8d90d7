"""The guard: what becomes of labels that the texts do not support.

Its measure is an example's support: how much likelier its text makes its labels than their overall shares do. That
does not change when the shares move, so an outage or a campaign raises no alarm.

    monitor      the alarms, which the learning loop keeps
    trial        the state machine that an alarm starts
    rules        the reasons for which labels are held: remembered, but not taught
    challenger   whether labels under trial follow a new meaning
    switch       following such a change, and taking it back
"""
