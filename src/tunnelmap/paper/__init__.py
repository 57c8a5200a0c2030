"""`tunnelmap paper`: the figures and claims of the paper and the slides, made anew from the public API."""
