"""One iteration of training. Nothing here touches a file."""
