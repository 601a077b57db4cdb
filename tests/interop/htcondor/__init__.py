"""The real HTCondor daemons, from the configuration, scripts and tokens of a pool."""
