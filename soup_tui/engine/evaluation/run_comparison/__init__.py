"""`runs compare`: what differs between runs in their metrics, settings and rows."""
