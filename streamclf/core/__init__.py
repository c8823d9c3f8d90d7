"""What a model is made of: compiling, reading texts, the memory, scorers, confidence and encoders."""
