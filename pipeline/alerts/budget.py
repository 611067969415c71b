"""Alerts a day, against the budget of false ones."""

from pipeline.words import rounded


def against_budget(alerts_a_day: float, budget: float) -> str:
    return f"{'over' if alerts_a_day > budget else 'within'} the budget of {budget:g} a day"


def daily_rate(alerts: int, hours: int, budget: float) -> str:
    """Describe the rate over the `hours` that had traffic. Less than a day counts as one."""
    rate = alerts / max(hours / 24, 1)
    verdict = against_budget(rate, budget)
    return f"or {rounded(rate)} a day, {verdict}" if hours > 24 else verdict
