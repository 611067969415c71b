"""One file for each signal, and `registry`, which lists them. `interface` says what one has."""
