-- One row per change of a node's use or standing, per resource.
FROM room_of_nodes(true)
