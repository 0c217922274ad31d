"""The kinds of column, one in each module. `schema.KINDS` lists them."""
