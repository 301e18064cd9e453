"""Running a query: streaming, selection, progress and the memory guard."""
