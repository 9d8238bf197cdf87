-- What a node is from each event about it on.
FROM standing_of_nodes()
