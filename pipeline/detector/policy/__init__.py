"""What is learned from, and the thresholds that training sets."""
