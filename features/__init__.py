"""Records, turned into float32 rows: one for each window of each flow, host, CAN ID or bus."""
