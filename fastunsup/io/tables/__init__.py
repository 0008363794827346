"""Files as one numeric table, read a chunk at a time."""

from .source import Options
from .table import Chunk, Table, TableRows, read_table

__all__ = ["Chunk", "Options", "Table", "TableRows", "read_table"]
