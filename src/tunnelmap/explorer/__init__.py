"""`tunnelmap explore`: a study in the browser, from its phase diagram down to one proof."""
