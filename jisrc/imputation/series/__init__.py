"""Fill a column's holes from the rows before and after them, as well as from their own rows."""
