"""From a table and photographs to records and batches."""
