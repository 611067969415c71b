"""Product-cost path search."""
