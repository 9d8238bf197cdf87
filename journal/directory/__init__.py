"""A log as a directory of Avro container files."""
