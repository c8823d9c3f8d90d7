"""Where version 0.2 had `Tagger`. Its pickles name the class by that place."""
