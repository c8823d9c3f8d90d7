"""What to do about a stretch of labels that contradict the model far more often than usual.

They may be its own mistakes, a new kind of text, careless labels, or a change in what labels mean. All begin alike.
So they are put under trial: taught gently, but kept out of the record and the calibration. Two questions follow.

- `harm`: does teaching them make the model worse on its other examples? If so they are held: remembered, but untaught.
- `challenger`: after some hundreds of rows, does a model that follows them predict fresh ones better? If so it serves.

`trial` opens, reviews and closes the trials, and `switch` keeps what is needed to take a change back.
"""
