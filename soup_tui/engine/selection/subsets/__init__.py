"""The parts of `data select`: its candidates, the ways to rank them, and the quotas that they fill."""
