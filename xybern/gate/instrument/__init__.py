"""These modules put the gate in front of functions, and carry the caller's scope into threads, pools and queues."""
