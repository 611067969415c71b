"""Figures as the manual's tables show them."""

import polars as pl


def show(table, decimals=1):
    with pl.Config(
        tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=-1, fmt_str_lengths=99,
        float_precision=decimals, tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True,
    ):  # fmt: skip
        print(table, end="\n\n")
