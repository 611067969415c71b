"""Who is at each end of a flow: devices, zones, names, and what is known of peers."""
