"""Labels, labelled ground and chips, as exports and trainers read them."""
