"""Tables of any subject: delimited text, workbooks, Parquet, R objects and DataFrames."""
