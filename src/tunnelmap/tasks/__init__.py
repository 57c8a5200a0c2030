"""What is learned and what is asked: the data, the loss and the goal."""
