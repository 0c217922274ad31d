"""How the cells of a table spell holes, numbers, dates and durations."""
