"""The history of the traffic: its folder of Parquet files, searches, and indicators."""
