"""Types, scalars, casts and `convert`. Python holds the rules, and Cython the mechanisms."""
