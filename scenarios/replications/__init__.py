"""One module for each replication. Modules that start with an underscore hold what several share."""
