"""Where trials run: on a private Ray, or on a cluster."""
