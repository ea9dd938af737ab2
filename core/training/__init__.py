"""Everything that needs torch to train a job."""
