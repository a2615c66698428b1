"""Statistical functions of arrays and tables. Nothing here reads or writes a file."""
