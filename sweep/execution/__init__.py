"""Where and when runs are done: devices, processes, locks and signals."""
