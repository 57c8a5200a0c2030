"""`tunnelmap bench`: the cost of a network, from the usual loop to a whole sweep."""
