"""Reading the input of the command line: tables as people save them, and other miners' text."""
