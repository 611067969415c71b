"""From findings to alerts, and the rules and verdicts with which users answer them."""
