"""How results look to people, where commands share it or it is long."""
