"""`tunnelmap report`: a page to read, and files to put in a paper."""
