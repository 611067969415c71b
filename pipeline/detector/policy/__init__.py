"""What is done with the evidence: the threshold, episodes, excuses and withholding."""
