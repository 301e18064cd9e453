"""Reading tables from files, and writing them whole or not at all."""
