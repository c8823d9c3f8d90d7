"""What scores each label: Naive Bayes, linear weights, vectors, and the stacker that blends them."""
